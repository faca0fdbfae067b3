PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo lab test lint export docs results gpu

.venv/runtime: settings.ini pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable . scikit-image
	touch $@

.venv/everything: .venv/runtime
	$(BIN)/pip install --editable '.[notebooks,train,benchmark,dev]'
	touch $@

demo: .venv/runtime
	mkdir -p out
	$(BIN)/python -c "from skimage import data, io; io.imsave('out/astronaut.png', data.astronaut())"
	$(BIN)/facealbedo estimate out/astronaut.png --out out

lab: .venv/everything
	$(BIN)/jupyter-lab nbs/00_why.ipynb

test: .venv/everything
	$(BIN)/facealbedo assets --all
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2

lint: .venv/everything
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Deleting first removes the modules of notebooks that are gone.
export: .venv/everything
	find facealbedo -name '*.py' -delete
	$(BIN)/nbdev-export
	$(BIN)/jupyter nbconvert --log-level WARN --to markdown --stdout nbs/index.ipynb > README.md

# The site is built from nbs/, so the manual is copied there. Without quarto, nbdev would try to install it with sudo.
docs: .venv/everything
	command -v quarto
	rm -rf _proc _docs nbs/docs && cp -r docs nbs/docs && cp CHANGELOG.md CONTRIBUTING.md NOTICE.md nbs/
	$(BIN)/python -c "import pathlib; [p.write_text(p.read_text().replace('](../nbs/', '](../')) for p in pathlib.Path('nbs/docs').glob('*.md')]"
	$(BIN)/nbdev-docs --n-workers 1
	rm -r nbs/docs nbs/*.md
	$(BIN)/pytest --quiet tests/check_site.py

# Every figure of the shipped pipeline, and the page. The training experiments record their own.
results: .venv/everything
	mkdir -p runs
	$(BIN)/papermill nbs/experiments/judge_app.ipynb runs/judge_app.ipynb -p preset laptop -p publish True
	$(BIN)/papermill nbs/experiments/benchmarks.ipynb runs/benchmarks.ipynb -p preset laptop -p publish True

# Every training experiment's `gpu` preset. Each records its pictures a second under runs/.
# Without a GPU, `make gpu GPU_STEPS=1` takes one step of each, at full size.
gpu_run = $(BIN)/papermill nbs/experiments/$(1).ipynb runs/$(1)-gpu.ipynb -p preset gpu \
	$(if $(GPU_STEPS),$(foreach name,$(2),-p $(name) $(GPU_STEPS)))
gpu: .venv/everything
	mkdir -p runs
	$(call gpu_run,train_cover,steps)
	$(call gpu_run,train_hair,steps)
	$(call gpu_run,train_closeups,steps)
	$(call gpu_run,train_rogue,warm_steps steps our_steps)
	$(call gpu_run,ablate_rogue)
	$(call gpu_run,build_maps)
	$(call gpu_run,train_generator,steps)
	$(call gpu_run,train_id2albedo,steps)
	$(call gpu_run,train_tone,steps final_steps)
