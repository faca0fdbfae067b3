"""The shipped ID2Albedo model, through each interface."""

import json

import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

import facealbedo
from facealbedo.app.paper import id2albedo_pipeline
from facealbedo.core.photo import read_photo
from facealbedo.evaluation.suite import run_benchmark


def papers_tone(photo):
    return facealbedo.tone(photo, estimator=id2albedo_pipeline().skin_tone)


def printed_angle(invoke, *arguments):
    (row,) = json.loads(invoke("tone", *arguments, "--json").stdout)
    return row["ita"]


def test_tone_and_estimate_agree_and_are_not_the_default(invoke, photo, tmp_path, validate):
    assert invoke("estimate", photo, "--method", "id2albedo", "--out", tmp_path / "out").exit_code == 0
    stored = facealbedo.load(tmp_path / "out/astronaut")
    assert stored.skin_tone.ita == pytest.approx(printed_angle(invoke, photo, "--method", "id2albedo"), abs=0.5)
    assert stored.skin_tone.ita == pytest.approx(papers_tone(photo).ita, abs=0.5)
    assert stored.skin_tone.ita != pytest.approx(printed_angle(invoke, photo), abs=0.5)
    validate(tmp_path / "out/astronaut/head.glb")


def test_a_result_of_one_method_does_not_pass_for_the_others(invoke, photo, tmp_path):
    for method in "default", "id2albedo", "default":
        assert invoke("estimate", photo, "--method", method, "--out", tmp_path / "out").exit_code == 0
        wanted = printed_angle(invoke, photo, "--method", method)
        assert facealbedo.load(tmp_path / "out/astronaut").skin_tone.ita == pytest.approx(wanted, abs=0.5)


def test_several_photos_of_one_person_use_the_chosen_method(invoke, photo, tmp_path):
    Image.fromarray(astronaut()[:, ::-1]).save(mirrored := tmp_path / "mirrored.png")
    arguments = photo, mirrored, "--same-person", "--method", "id2albedo"
    angle = printed_angle(invoke, *arguments)
    assert angle == pytest.approx(np.mean([papers_tone(each).ita for each in (photo, mirrored)]), abs=0.5)
    assert invoke("estimate", *arguments, "--out", tmp_path / "out").exit_code == 0
    assert facealbedo.load(tmp_path / "out/astronaut-person").skin_tone.ita == pytest.approx(angle, abs=0.5)


def test_another_head_is_refused(invoke, photo, tmp_path):
    result = invoke("estimate", photo, "--method", "id2albedo", "--bfm", "absent.mat", "--out", tmp_path / "out")
    assert result.exit_code == 2 and "built-in" in result.output and not (tmp_path / "out").exists()


def test_a_photo_without_colour_gets_the_defaults_caveat_and_at_least_its_interval():
    grey = Image.fromarray(astronaut()).convert("L")
    paper, default = papers_tone(grey), facealbedo.tone(grey)
    assert "greyscale" in paper.caveats
    assert paper.ita_low <= default.ita_low + 0.01 and paper.ita_high >= default.ita_high - 0.01


def test_no_pixel_of_the_photo_reaches_the_map(face):
    marked = astronaut().copy()
    x, y = np.mean(np.asarray(face.landmarks)[[2, 31]], 0).astype(int)  # a cheek
    marked[y - 2 : y + 3, x - 2 : x + 3] = 0, 255, 0
    red, green, _ = id2albedo_pipeline().estimate(marked).albedo.reshape(-1, 3).astype(int).T
    assert (green - red).max() < 30


@pytest.mark.parametrize(("person", "types"), [("002", {"I", "II"}), ("043", {"V", "VI"})])
def test_very_light_and_very_dark_skin_read_so_at_any_exposure(data, person, types):
    pixels = read_photo(data / f"london/test/{person}_front.jpg")
    for gain in 0.6, 1, 1.2:
        assert papers_tone((gain * pixels).clip(0, 255).astype(np.uint8)).type in types


def test_it_is_a_method_of_the_benchmarks(data):
    assert run_benchmark("tone", "id2albedo", data=data, limit=2).rows.error.mean() < 25
