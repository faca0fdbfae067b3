import json

import papermill
import pytest

from facealbedo.core.weights import read_weights
from facealbedo.training.experiment import CHECKOUT

NOTEBOOKS = {path.stem: path for path in (CHECKOUT / "nbs/experiments").glob("*.ipynb")}
OVERRIDES = {
    "benchmarks": {"faces": 1},
    "ablate_rogue": {"faces": 2},
    "train_cover": {"steps": 2, "seed": 5},
    "train_generator": {"steps": 1},
}


def execute(name, folder, **parameters):
    papermill.execute_notebook(
        NOTEBOOKS[name], None, {"out": str(folder), **parameters}, progress_bar=False, cwd=folder
    )


@pytest.mark.parametrize("name", sorted(NOTEBOOKS))
def test_smoke_runs_without_data_and_takes_its_parameters(name, tmp_path, monkeypatch):
    monkeypatch.delenv("FACEALBEDO_DATA", raising=False)
    parameters = OVERRIDES.get(name, {"seed": 1})
    execute(name, tmp_path, **parameters)
    records = [json.loads(path.read_text()) for path in (tmp_path / name / "smoke").glob("*.json")]
    assert records and all(record["figures"] and record["commit"] and record["hardware"] for record in records)
    assert all(record[key] == value for record in records for key, value in parameters.items())
    if "steps" in parameters:
        checkpoints = list(tmp_path.rglob("checkpoint.safetensors"))
        assert checkpoints and all(read_weights(path)[1]["step"] == str(parameters["steps"]) for path in checkpoints)


@pytest.mark.parametrize(
    ("parameters", "cause"), [({"haeds": 5}, "unknown parameter haeds"), ({"preset": "lapotp"}, "unknown preset")]
)
def test_a_misspelt_parameter_stops_the_run(parameters, cause, tmp_path):
    with pytest.raises(papermill.PapermillExecutionError, match=cause):
        execute("build_head", tmp_path, **parameters)
