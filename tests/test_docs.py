import json
import os
import re
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

from facealbedo.app.clips import known_clip
from facealbedo.training.experiment import CHECKOUT

PAGES = [*CHECKOUT.glob("*.md"), *(CHECKOUT / "docs").glob("*.md")]
LESSONS = sorted((CHECKOUT / "nbs").rglob("[0-9]*.ipynb"))
LESSONS = [lesson for lesson in LESSONS if ".ipynb_checkpoints" not in lesson.parts]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text("utf-8"), re.S)


def links(text):
    return [link for link in re.findall(r"\]\(([^)#]+)", text) if "://" not in link]


def test_every_link_leads_somewhere():
    assert not [
        (page, link) for page in PAGES for link in links(page.read_text("utf-8")) if not (page.parent / link).exists()
    ]


def test_the_course_lists_every_lesson_in_order():
    listed = [
        CHECKOUT / link[3:]
        for link in links((CHECKOUT / "docs/course.md").read_text("utf-8"))
        if link.endswith(".ipynb")
    ]
    assert listed == LESSONS


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_has_all_its_parts(lesson):
    cells = ["".join(cell["source"]) for cell in json.loads(lesson.read_bytes())["cells"]]
    whole = "\n".join(cells)
    assert "?" in cells[0].splitlines()[2] and "**Result:**" in "".join(cells[1:3]) and "<details>" in cells[-1]
    assert "**Departure" in whole and "google.colab" in whole and re.search(r"^ *assert ", whole, re.M)
    assert lesson.stat().st_size < 400_000


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_that_draws_random_numbers_is_seeded_first(lesson):
    cells = [
        "".join(cell["source"]) for cell in json.loads(lesson.read_bytes())["cells"] if cell["cell_type"] == "code"
    ]
    if re.search(r"torch\.rand|\bnn\.[A-Z]|Dice|Task\(|Network\(\)|training\.augment", "\n".join(cells)):
        first = next(cell for cell in cells if not cell.startswith(("#|", "import ", "from ")))
        assert first.startswith("torch.manual_seed(")


@pytest.fixture
def desk(tmp_path, monkeypatch):
    "A folder with the files that the samples name."
    (tmp_path / "photos").mkdir()
    for name, pixels in {"photo": astronaut(), "photos/a": astronaut()[:400], "photos/b": astronaut()[:, ::-1]}.items():
        Image.fromarray(pixels).save(tmp_path / f"{name}.jpg")
    cv2.imwrite(str(tmp_path / "room.hdr"), np.ones((8, 16, 3), np.float32))
    known_clip(tmp_path / "clip.mp4", 4)
    (tmp_path / "scores.csv").write_text("file,correct\na.jpg,true\nb.jpg,false\n")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_python_samples_run(desk):
    for page in "README.md", "docs/usage.md":
        for block in blocks(page, "python"):
            exec(block, {})
    assert (desk / "turned.png").exists() and (desk / "export/head.obj").exists()


def test_the_readmes_commands_run(desk):
    lines = [
        line for block in blocks("README.md", "sh") for line in block.splitlines() if line.startswith("facealbedo")
    ]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", "\n".join(lines)], check=True, env=os.environ | {"PATH": path})
    assert len(lines) > 5 and (desk / "audit/report.html").exists()
