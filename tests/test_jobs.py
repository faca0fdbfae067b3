import csv
import json
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

import facealbedo
from facealbedo.core import weights
from facealbedo.core.files import FaceAlbedoError

PROGRAM = Path(sys.executable).with_name("facealbedo")


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    folder = tmp_path_factory.mktemp("album")
    (folder / "deep").mkdir()
    for shift, name in enumerate(["a.jpg", "a.png", "b.jpg", "c.jpg", "deep/a.jpg", "deep/d.jpg"]):
        Image.fromarray(astronaut()[shift : 300 + shift, 80:380]).save(folder / name)
    (folder / "bad.jpg").touch()
    return folder


@pytest.fixture(scope="module")
def unbroken(album, command, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    assert command("estimate", album, "--out", out, "--workers", 2).stdout.endswith("6 done, 0 done before, 1 failed\n")
    return tree(out)


def test_a_killed_job_resumes_to_the_same_files(album, unbroken, command, tmp_path):
    job = subprocess.Popen([PROGRAM, "estimate", album, "--out", tmp_path, "--workers", "1"], stdout=subprocess.DEVNULL)
    while not (tmp_path / "b").exists() and job.poll() is None:
        time.sleep(0.01)
    job.kill()
    job.wait()
    assert all(unbroken[name] == content for name, content in tree(tmp_path).items() if not name.startswith("."))
    assert "0 done before" not in command("estimate", album, "--out", tmp_path).stdout
    assert tree(tmp_path) == unbroken


def test_two_processes_give_the_same_files(album, unbroken, two_processes, tmp_path):
    done = subprocess.run(
        [*two_processes, "--no_python", PROGRAM, "estimate", album, "--out", tmp_path], capture_output=True, text=True
    )
    assert done.stdout.count("6 done") == 1 and tree(tmp_path) == unbroken


def test_two_jobs_at_once_share_a_cache_and_an_output_folder(album, unbroken, tmp_path):
    jobs = [subprocess.Popen([PROGRAM, "estimate", album, "--out", tmp_path], stderr=subprocess.PIPE) for _ in range(2)]
    assert [len(job.communicate()[1].splitlines()) for job in jobs] == [1, 1] and tree(tmp_path) == unbroken


def test_a_full_disk_is_one_line_and_leaves_nothing(command, photo, tmp_path):
    done = command(
        "estimate",
        photo,
        "--out",
        tmp_path / "out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5)),
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1 and not tree(tmp_path / "out")


def test_one_flipped_bit_in_a_weight_file_is_noticed(tmp_path, monkeypatch):
    content = bytearray((weights.WEIGHTS / "tone.safetensors").read_bytes())
    content[-999] ^= 1
    (tmp_path / "tone.safetensors").write_bytes(content)
    monkeypatch.setattr(weights, "WEIGHTS", tmp_path)
    with pytest.raises(FaceAlbedoError, match="damaged"):
        weights.read_weights(tmp_path / "tone.safetensors")


def test_other_peoples_files_survive_every_command(invoke, photo, tmp_path):
    for name in "astronaut/albedo.png", "tones.csv", "lit.png", "head.obj":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = tree(tmp_path)
    assert invoke("estimate", photo, "--out", tmp_path).exit_code == 0
    for arguments in (
        ["audit", "--out", tmp_path],
        ["export", "--out", tmp_path],
        ["relight", "--direction", 1, 0, 1, "--out", tmp_path / "lit.png"],
    ):
        assert "did not write it" in str(invoke(*arguments, photo).exception)
    assert before.items() <= tree(tmp_path).items()


def test_an_audit_resumes_and_sees_changed_files(album, invoke, tmp_path):
    photos, out = shutil.copytree(album, tmp_path / "photos"), tmp_path / "audit"
    assert "6 done, 0 done before, 1 failed" in invoke("audit", photos, "--out", out).output
    whole = tree(out)
    (out / "journal.jsonl").write_bytes(whole["journal.jsonl"][: len(whole["journal.jsonl"]) // 2])
    assert "0 done before" not in invoke("audit", photos, "--out", out).output and tree(out) == whole
    shutil.copy(photos / "a.jpg", photos / "bad.jpg")
    os.utime(photos / "b.jpg", (1, 1))
    assert "2 done, 5 done before, 0 failed" in invoke("audit", photos, "--out", out).output
    assert (out / "tones.csv").read_text() == invoke("tone", photos, "--csv").stdout


def test_every_face_of_a_group(invoke, tmp_path):
    group = np.full((700, 1600, 3), 120, np.uint8)
    for left, side in (40, 330), (500, 560), (1200, 200):
        group[60 : 60 + side, left : left + side] = Image.fromarray(astronaut()[:300, 80:380]).resize((side, side))
    Image.fromarray(group).save(tmp_path / "group.png")
    rows = list(csv.DictReader(invoke("tone", tmp_path / "group.png", "--all-faces", "--csv").stdout.splitlines()))
    invoke("estimate", tmp_path / "group.png", "--all-faces", "--out", tmp_path)
    faces = [facealbedo.load(tmp_path / f"group/face-{row['face']}") for row in rows]
    assert [int(face.box[0] // 500) for face in faces] == [1, 0, 2]
    assert [float(row["ita"]) for row in rows] == [round(face.skin_tone.ita, 2) for face in faces]
    boxed = json.loads(invoke("tone", tmp_path / "group.png", "--json", "--box", *faces[2].box).stdout)
    assert boxed[0]["ita"] == pytest.approx(faces[2].skin_tone.ita, abs=3)


def test_one_person_from_several_photos(album, invoke, tmp_path):
    done = invoke("estimate", album, "--same-person", "--out", tmp_path)
    (face,) = [facealbedo.load(folder) for folder in tmp_path.iterdir()]
    (row,) = json.loads(invoke("tone", album, "--same-person", "--json").stdout)
    assert done.exit_code == 1 and "bad.jpg: the file is empty" in done.stderr
    assert (
        row["ita"] == pytest.approx(face.skin_tone.ita, abs=0.03)
        and face.skin_tone.reach < facealbedo.tone(album / "a.jpg").reach
    )
