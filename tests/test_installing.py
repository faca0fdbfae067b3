"""What the package asks for, and what it says when an optional part is wrong."""

import os
import sys
from configparser import ConfigParser
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
from packaging.requirements import Requirement

from facealbedo.core.files import FaceAlbedoError
from facealbedo.morphable.bfm import load_bfm
from facealbedo.perception.identity import ArcFace, Recogniser

ROOT = Path(__file__).parents[1]
SETTINGS = ConfigParser()
SETTINGS.read(ROOT / "settings.ini")
RUNTIME = {each.name: each.specifier for each in map(Requirement, SETTINGS["requirements"]["runtime"].split())}


@pytest.mark.parametrize(("name", "version"), [("av", "16.1.0"), ("filelock", "3.12.0")])
def test_versions_that_are_known_to_fail_are_ruled_out(name, version):
    assert version not in RUNTIME[name]


def test_every_requirement_has_a_minimum_for_the_workflow_to_pin():
    assert all([each.operator for each in specifier] == [">="] for specifier in RUNTIME.values())
    assert "settings.ini" in (ROOT / ".github/workflows/minimum.yml").read_text()


@pytest.mark.parametrize("workflow", sorted((ROOT / ".github/workflows").glob("*.yml")), ids=lambda path: path.stem)
def test_no_workflow_installs_cuda(workflow):
    assert "download.pytorch.org/whl/cpu" in workflow.read_text()


def test_deepface_runs_without_tensorflow(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setitem(sys.modules, "deepface", SimpleNamespace(DeepFace=None))
    Recogniser("deepface:DeepFace")
    assert os.environ == {"DEEPFACE_BACKEND_ENGINE": "pytorch"} and "keras" not in SETTINGS["extras"]["deepface"]


def test_a_later_basel_model_is_told_apart_from_the_one_that_is_needed(tmp_path):
    (tmp_path / "model2019_bfm.h5").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(range(256)))
    with pytest.raises(FaceAlbedoError, match="2009 Basel Face Model"):
        load_bfm(tmp_path / "model2019_bfm.h5")


def test_converting_a_recogniser_needs_no_temporary_file(tmp_path, monkeypatch):
    text = '<ir_version: 8, opset_import: ["": 13]> net (float[1, 3, 2, 2] x) => (float[1, 3, 2, 2] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "net.onnx")
    monkeypatch.setattr("tempfile.NamedTemporaryFile", None)  # Windows cannot open one a second time
    assert [type(layer).__name__ for layer in ArcFace(tmp_path / "net.onnx").layers.children()] == ["ReLU"]
