PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint export results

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

test: .venv/everything
	$(BIN)/pytest
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2 $(if $(FACEALBEDO_DATA),--flags notest)

lint: .venv/everything
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Deleting first removes the modules of notebooks that are gone.
export: .venv/everything
	find facealbedo -name '*.py' -delete
	$(BIN)/nbdev-export
	$(BIN)/jupyter nbconvert --log-level WARN --to markdown --stdout nbs/index.ipynb > README.md

results: .venv/everything
	mkdir -p runs
	$(BIN)/papermill nbs/experiments/benchmarks.ipynb runs/benchmarks.ipynb -p preset laptop -p publish True
