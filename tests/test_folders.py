"""Whatever a folder holds is measured, or named."""

import csv
import os
from pathlib import Path

import pytest
from PIL import Image
from skimage.data import astronaut

import facealbedo

PORTRAIT = Image.fromarray(astronaut()[:256, 96:352])


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    PORTRAIT.save("photos/a.jpg")
    return Path("photos")


def statuses(done):
    return {row["file"]: row["status"] for row in csv.DictReader(done.stdout.splitlines())}


def test_every_picture_that_pillow_reads_is_measured(photos, invoke):
    kinds = {"b.gif": "GIF", "c.ppm": "PPM", "d.jp2": "JPEG2000", "e.jpe": "JPEG", "f.mpo": "MPO", "g.hif": "HEIF"}
    kinds |= {"h.tga": "TGA", "no suffix": "JPEG", "saved 12.05": "PNG"}
    for name, kind in kinds.items():
        PORTRAIT.save(photos / name, kind)
    done = invoke("tone", photos, "--csv")
    assert statuses(done) == {f"photos/{name}": "ok" for name in ("a.jpg", *kinds)} and not done.stderr


def test_linked_folders_are_searched_once(photos, invoke):
    Path("elsewhere").mkdir()
    PORTRAIT.save("elsewhere/b.jpg")
    for link, target in {"first": "../elsewhere", "second": "../elsewhere", "loop": ".", "up": ".."}.items():
        (photos / link).symlink_to(target)
    done = invoke("tone", photos, "--csv")
    assert list(statuses(done)) == ["photos/a.jpg", "photos/first/b.jpg"] and done.exit_code == 0
    assert all(f"photos/{name}" in done.stderr for name in ("second", "loop", "up"))


def test_an_unreadable_folder_and_a_broken_link_are_failures(photos, invoke, monkeypatch):
    (photos / "locked").mkdir()
    (photos / "unmounted").symlink_to("../absent")

    def scandir(path=".", allowed=os.scandir):  # permissions would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return allowed(path)

    monkeypatch.setattr(os, "scandir", scandir)
    done = invoke("tone", photos, "--csv")
    assert list(statuses(done).values()) == ["ok", "Permission denied", "No such file or directory"]
    assert done.exit_code == 1


def test_what_is_left_out_is_counted_and_named(photos, invoke):
    names = "notes.txt", "<b>.cr3", ".hidden.jpg"
    for name in names:
        (photos / name).write_text("words")
    os.mkfifo(photos / "pipe.jpg")
    done, report = invoke("audit", photos), Path("audit/report.html").read_text("utf-8")
    assert done.exit_code == 0 and "3 left out (not a picture)" in done.stderr
    assert all(name in done.stderr for name in names)
    assert "4 files or folders were left out" in report and "&lt;b&gt;.cr3" in report


def test_our_own_pictures_are_not_read_back_as_faces(photos, invoke, face):
    result = face.save(photos / "result")
    facealbedo.export(face, photos / "export")
    invoke("relight", result, "--direction", 0, 0, 1, "--out", photos / "lit.jpg")
    invoke("sample", "-n", 1, "--out", photos)
    for painted in result / "albedo.png", photos / "export/head.png":
        Image.open(painted).copy().save(painted)  # which drops our mark
    done = invoke("tone", photos, "--csv")
    assert list(statuses(done)) == ["photos/a.jpg"] and "5 left out (written by facealbedo)" in done.stderr
    assert statuses(invoke("tone", photos / "lit.jpg", "--csv")) == {"photos/lit.jpg": "ok"}


@pytest.mark.parametrize("variables", [{"RANK": "1"}, {"RANK": "1", "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "two"}])
def test_a_clusters_variables_change_nothing(photos, invoke, variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert statuses(invoke("tone", photos, "--csv")) == {"photos/a.jpg": "ok"}
    assert invoke("audit", photos).exit_code == 0 and "a.jpg,0,ok" in Path("audit/tones.csv").read_text()
