"""No command replaces what someone has edited, another person's files, or an earlier measurement."""

import csv
import json
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from skimage.data import astronaut

import facealbedo
from facealbedo.core.files import FaceAlbedoError

OLD = Path(__file__).parent / "audit-0.1"


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def paint(path):
    "Like an editor that keeps a picture's comments."
    picture, notes = Image.open(path), PngInfo()
    for key, text in picture.text.items():
        notes.add_text(key, text)
    picture.paste("red", (0, 0, 9, 9))
    picture.save(path, pnginfo=notes)


def test_a_painted_map_survives_every_rerun(invoke, photo, tmp_path):
    out = tmp_path / "out"
    invoke("estimate", photo, "--out", out)
    invoke("estimate", photo, "--out", out, "--no-refine")
    assert os.listdir(out) == ["astronaut"]  # an unedited result is refreshed in place
    paint(out / "astronaut/albedo.png")
    (out / "astronaut/overview.png").unlink()
    painted = tree(out / "astronaut")
    for options in ["--no-refine"], []:
        assert invoke("estimate", photo, "--out", out, *options).exit_code == 0
        assert tree(out / "astronaut") == painted and len(os.listdir(out)) == 2
    assert "done before" in invoke("estimate", photo, "--out", out).output


def test_two_faces_of_one_photo_keep_their_own_results(invoke, tmp_path):
    Image.fromarray(np.hstack([astronaut()[:256, 96:352]] * 2)).save(tmp_path / "pair.png")
    for left in 70, 326:
        invoke("estimate", tmp_path / "pair.png", "--box", left, 60, left + 120, 185, "--out", tmp_path / "out")
    assert sorted(facealbedo.load(folder).box[0] > 256 for folder in (tmp_path / "out").iterdir()) == [False, True]


@pytest.mark.parametrize("name", ["albedo.png", "head.glb", "overview.png", "result.json"])
def test_saving_keeps_an_edited_file(face, name, tmp_path):
    face.save(face.save(tmp_path))
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes() + b" ")
    before = tree(tmp_path)
    with pytest.raises(FaceAlbedoError, match=f"edited.*{name}"):
        face.save(tmp_path)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("write", [facealbedo.export, facealbedo.Face.save])
def test_another_person_is_never_replaced(face, write, tmp_path):
    write(face, tmp_path)
    write(face, tmp_path)
    before = tree(tmp_path)
    with pytest.raises(FaceAlbedoError, match="another"):
        write(replace(face, digest="someone else's photo", albedo=face.albedo // 2), tmp_path)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("name", ["head.png", "lit.png", "seed0-00000.png"])
def test_a_painted_export_relit_picture_or_sample_is_kept(face, invoke, name, tmp_path):
    result = face.save(tmp_path / "result")
    arguments = {
        "head.png": ["export", result, "--out", tmp_path],
        "lit.png": ["relight", result, "--direction", 1, 0, 1, "--out", tmp_path / name],
        "seed0-00000.png": ["sample", "-n", 1, "--out", tmp_path],
    }[name]
    assert invoke(*arguments).exit_code == 0
    Image.open(tmp_path / name).verify()
    paint(tmp_path / name)
    before = tree(tmp_path)
    invoke(*arguments)
    assert tree(tmp_path) == before


def test_a_result_without_seals_is_replaced_only_if_it_is_unedited(face, tmp_path):
    for name in "plain", "painted":
        shutil.copytree(Path(__file__).parent / "format-1", tmp_path / name, copy_function=shutil.copyfile)
    old = facealbedo.load(tmp_path / "plain")
    new = replace(face, digest=old.digest, box=old.box)
    assert facealbedo.load(new.save(tmp_path / "plain")).skin_tone == face.skin_tone
    paint(tmp_path / "painted/albedo.png")
    with pytest.raises(FaceAlbedoError, match="edited"):
        new.save(tmp_path / "painted")


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("skin_tone lab", [1]),
        ("skin_tone lab", ["a", "b", "c"]),
        ("skin_tone lab", [float("nan"), 1, 1]),
        ("skin_tone ita_low", None),
        ("skin_tone caveats", "covered"),
        ("pose translation", [1]),
        ("camera size", [5]),
        ("camera focal", "long"),
        ("landmarks", [[1, 2]]),
        ("box", []),
        ("motion angles", [[1, 2, 3]]),
    ],
)
def test_a_damaged_value_is_named_when_the_result_is_loaded(keys, value, tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "result")
    *outer, key = keys.split()
    stored = json.loads((folder / "result.json").read_text())
    (stored[outer[0]] if outer else stored)[key] = value
    (folder / "result.json").write_text(json.dumps(stored))
    with pytest.raises(FaceAlbedoError, match="damaged"):
        facealbedo.load(folder)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    "Folders A and B of photos, in the working folder."
    for name in "A/a.jpg", "A/b.jpg", "B/c.jpg":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(astronaut()[:256, 96:352]).save(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def table():
    return {row["file"]: row for row in csv.DictReader(Path("audit/tones.csv").read_text().splitlines())}


@pytest.mark.parametrize("slip", [["AA"], ["B"], ["A/a.jpg"], ["A/a.jpg", "B"]], ids=" ".join)
def test_an_audit_of_other_photos_is_refused(desk, invoke, slip):
    invoke("audit", "A")
    before = tree(desk)
    assert "holds an audit of photos that are not in this run" in str(invoke("audit", *slip).exception)
    assert tree(desk) == before


def test_an_audit_grows_moves_and_outlasts_a_slip(desk, invoke, monkeypatch, tmp_path_factory):
    invoke("audit", "AA")
    invoke("audit", "A")
    assert "1 done, 2 done before" in invoke("audit", desk / "A", "B").output
    assert list(table()) == [str(desk / "A/a.jpg"), str(desk / "A/b.jpg"), "B/c.jpg"]
    monkeypatch.chdir(desk.rename(tmp_path_factory.mktemp("moved") / "desk"))
    assert "0 done, 3 done before" in invoke("audit", "A", "B").output and len(table()) == 3


def test_an_audit_keeps_the_rows_of_other_options_and_of_deleted_photos(desk, invoke):
    invoke("audit", "A")
    first = table()
    assert "2 done, 0 done before" in invoke("audit", "A", "--all-faces").output
    assert "2 done before" in invoke("audit", "A").output
    Path("A/b.jpg").unlink()
    assert "A/b.jpg" in invoke("audit", "A").stderr
    assert table()["A/b.jpg"]["ita"] == first["A/b.jpg"]["ita"] and "not counted" in table()["A/b.jpg"]["status"]
    assert "1 face in 1 file; 0 files failed" in Path("audit/report.html").read_text("utf-8")


def test_notes_in_an_audits_table_are_kept(desk, invoke):
    invoke("audit", "A")
    with open("audit/tones.csv", "a") as file:
        file.write("checked by Ann\n")
    before = tree(desk)
    assert "tones.csv has been edited" in str(invoke("audit", "A").exception) and tree(desk) == before
    Path("audit/tones.csv").rename("audit/mine.csv")
    assert invoke("audit", "A").exit_code == 0


def test_an_audit_of_version_0_1_is_measured_again_and_loses_nothing(desk, invoke):
    shutil.copytree(OLD, "audit")
    old, journal, status = table(), Path("audit/journal.jsonl"), os.stat("A/a.jpg")
    # The photo is as the old audit saw it, and only the weights differ.
    stamp = f"{(status.st_size, status.st_mtime_ns)} 0.1.0+00000000"
    journal.write_text(re.sub(r"(?<=A/a\.jpg )\(.*?\) \S+", stamp, journal.read_text()))
    Path("A/b.jpg").unlink()
    assert invoke("audit", "A").exit_code == 0 and table()["A/a.jpg"]["ita"] != old["A/a.jpg"]["ita"]
    assert float(table()["A/a.jpg"]["ita"]) == pytest.approx(facealbedo.tone("A/a.jpg").ita, abs=0.03)
    assert table()["A/b.jpg"]["ita"] == old["A/b.jpg"]["ita"] and "not counted" in table()["A/b.jpg"]["status"]
    assert "1 face in 1 file" in Path("audit/report.html").read_text("utf-8")
    assert all((OLD / name).read_bytes() in tree(desk).values() for name in ("tones.csv", "report.html"))
