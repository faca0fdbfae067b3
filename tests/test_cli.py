import csv
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

import facealbedo


def test_help_does_not_import_torch():
    assert (
        subprocess.run(
            [sys.executable, "-c", "import sys, facealbedo.cli; sys.exit('torch' in sys.modules)"]
        ).returncode
        == 0
    )


def test_a_plain_install_needs_no_extra():
    extras = {
        "accelerate",
        "matplotlib",
        "mitsuba",
        "onnxruntime",
        "open_clip",
        "skimage",
        "timm",
        "torchvision",
        "onnx2torch",
        "ipywidgets",
    }
    modules = (
        "evaluation.suite",
        "batch.audit",
        "app.export",
        "batch.foreign",
        "app.paper",
        "app.relight",
        "app.samples",
        "app.video",
    )
    program = f"import sys; sys.modules |= dict.fromkeys({extras})" + "".join(
        f"; import facealbedo.{name}" for name in modules
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_bad_files_get_one_line_each_and_the_rest_are_done(command, photo, tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "cut.jpg").write_bytes(photo.read_bytes()[:9000])
    Image.fromarray(np.zeros((64, 64), np.uint8)).save(tmp_path / "wall.png")
    result = command("estimate", tmp_path, tmp_path / "absent.jpg", "--out", tmp_path / "out")
    causes = [
        "cut.jpg: the image is truncated",
        "empty.jpg: the file is empty",
        "text.png: not a",
        "wall.png: no face",
        "absent.jpg: No such",
    ]
    assert result.returncode == 1 and len(result.stderr.splitlines()) == len(causes)
    assert all(cause in line for cause, line in zip(causes, result.stderr.splitlines()))
    stored = json.loads((tmp_path / "out/astronaut/result.json").read_text())
    assert {
        "format",
        "source",
        "box",
        "landmarks",
        "skin_tone",
        "light",
        "pose",
        "shape",
        "expression",
    } <= stored.keys()


def test_equal_names_keep_their_own_results_run_after_run(command, photo, tmp_path):
    ImageOps.mirror(Image.open(photo)).save(photo.with_suffix(".png"))
    for _ in range(2):
        assert command("estimate", tmp_path, "--out", tmp_path / "out").returncode == 0
        sources = [facealbedo.load(folder).source for folder in sorted((tmp_path / "out").iterdir())]
        assert sources == [str(photo), str(photo.with_suffix(".png"))]


def test_tone_as_csv_and_json(command, photo, tmp_path):
    photo.rename(tmp_path / "=1+1, é.jpg")
    (tmp_path / "empty.jpg").touch()
    good, bad = csv.DictReader(command("tone", ".", "--csv", cwd=tmp_path).stdout.splitlines())
    first_columns = "file,face,status,ita,ita_low,ita_high,type,L,a,b,hex,caveats"
    assert ",".join(good) == f"{first_columns},hue,hue_low,hue_high,monk,p_I,p_II,p_III,p_IV,p_V,p_VI,path"
    assert (good["file"], good["status"], bad["status"], bad["ita"]) == ("./=1+1, é.jpg", "ok", "the file is empty", "")
    row, _ = json.loads(command("tone", ".", "--json", cwd=tmp_path).stdout)
    assert row["ita"] == float(good["ita"]) == pytest.approx(facealbedo.tone(tmp_path / row["file"]).ita, abs=0.03)


def test_an_unusable_output_folder_is_one_line(command, photo):
    result = command("estimate", photo, "--out", photo)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1


def test_assets_lists_licences(command):
    assert "face_landmark.tflite cached required Apache-2.0" in " ".join(command("assets").stdout.split())


def test_benchmark_prints_json(command, toy, tmp_path):
    (tmp_path / "mine.py").write_text("def guess(photo): return 30")
    figures = json.loads(
        command("benchmark", "tone", "--data", toy, "--json", "--method", "mine:guess", cwd=tmp_path).stdout
    )
    assert figures["average"] > 20 and figures["bias"] > 20 and figures["follow"] == figures["pair_difference"] == 0
    assert figures["pair_correlation"] is None
