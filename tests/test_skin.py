import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.data import astronaut

import facealbedo
from facealbedo.core.colour import LUMINANCE, decode, encode, ita, lab_to_linear, linear_to_lab, linear_to_lab_tensor
from facealbedo.core.photo import read_photo
from facealbedo.evaluation.framing import reframed
from facealbedo.evaluation.suite import run_benchmark
from facealbedo.graphics.light import make_light
from facealbedo.perception.find import find_face
from facealbedo.skin.estimate import doubt_of
from facealbedo.skin.layers import layers_of
from facealbedo.skin.network import Reading
from facealbedo.skin.training import Twins, twin_pictures
from facealbedo.training.corrupt import compress
from facealbedo.training.sets import read_table

SEPIA = np.array([[0.393, 0.769, 0.189], [0.349, 0.686, 0.168], [0.272, 0.534, 0.131]])
LOST_COLOURS = {
    "sepia": (lambda photo: compress((photo @ SEPIA.T * 0.8).clip(0, 255).astype(np.uint8), "JPEG", 90), "greyscale"),
    "bgr": (lambda photo: photo[..., ::-1].copy(), "odd colour"),
    "red lamp": (lambda photo: encode(decode(photo) * [1, 0.06, 0.04]), "odd colour"),
    "blue lamp": (lambda photo: encode(decode(photo) * [0.08, 0.2, 1.2]), "odd colour"),
}


@pytest.fixture(scope="module")
def studio(data):
    "The reference ITA and the front photo of the lightest, a middle and the darkest unseen person."
    people = (
        read_table(data / "london/people.csv", "person", "split", "ita").query("split == 'test'").sort_values("ita")
    )
    chosen = people.iloc[[0, 2, len(people) // 2, -2]]
    return [(row.ita, read_photo(data / f"london/test/{row.person}_front.jpg")) for row in chosen.itertuples()]


@pytest.fixture(scope="module")
def records():
    record = layers_of(astronaut(), np.random.default_rng(0))
    return {name: torch.tensor(np.stack([record[name]] * 8)) for name in record.dtype.names}


@given(st.lists(st.floats(0.02, 0.9), min_size=3, max_size=3))
def test_tensors_and_arrays_give_one_colour_and_one_angle(linear):
    lab = linear_to_lab_tensor(torch.tensor(linear, dtype=torch.float64))
    assert lab.numpy() == pytest.approx(linear_to_lab(linear), abs=1e-6)
    assert float(ita(lab)) == pytest.approx(ita(lab.numpy()))


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.floats(28, 75))
def test_twins_are_valid_pictures_of_real_skin(records, seed, lightness):
    torch.manual_seed(seed)
    batch = twin_pictures(records, torch.tensor([[lightness, 11, 14]] * 4), make_light((1, 0, 0), 1, 0)[None])
    assert batch["pictures"].isfinite().all() and batch["pictures"].min() >= 0 and batch["pictures"].max() <= 1.0001
    luminance = lab_to_linear(batch["lab"].numpy()) @ LUMINANCE
    assert ((luminance > 0.039) & (luminance < 0.561)).all()
    assert (batch["lab"].diff(dim=1)[batch["same_picture"] == 1] == 0).all()


def test_twins_show_one_person_and_never_a_held_out_one():
    people, lab = np.array(list("aabbcc")), np.arange(18.0).reshape(6, 3)
    twins, rng = Twins(lab, lab, np.ones(6), people, np.array([0, 0, 1, 1, 3, 3])), np.random.default_rng(0)
    drawn = people[[twins(rng)["records"] for _ in range(400)]]
    assert (drawn[:, 0] == drawn[:, 1]).all() and "a" not in drawn and 0.7 < (drawn == "c").mean() < 0.8


def test_opinions_that_disagree_are_never_confident():
    light, dark, no_evidence = torch.tensor([[[64.0, 12, 14]], [[35, 10, 12]], [[0, 0, 0]]])
    sure = Reading(light, no_evidence, torch.tensor([2.0]), torch.zeros(1))
    assert doubt_of(sure, light) == 2
    assert doubt_of(sure, dark) > 12 and doubt_of(sure._replace(evidence=dark - light), light) > 12


@pytest.mark.parametrize("fault", LOST_COLOURS)
def test_lost_colour_is_named(fault):
    spoil, caveat = LOST_COLOURS[fault]
    plain, tone = facealbedo.tone(astronaut()), facealbedo.tone(spoil(astronaut()))
    assert caveat in tone.caveats and tone.reach > plain.reach and tone.ita_low < plain.ita < tone.ita_high


@pytest.mark.parametrize("fault", LOST_COLOURS)
def test_the_interval_holds_the_truth_without_colour(studio, fault):
    spoil, caveat = LOST_COLOURS[fault]
    for truth, photo in studio:
        tone = facealbedo.tone(spoil(photo[::2, ::2]))
        assert caveat in tone.caveats and tone.ita_low <= truth <= tone.ita_high


@pytest.mark.parametrize(("name", "caveat"), [("27040", "odd colour"), ("9238", "odd colour"), ("10131", "profile")])
def test_real_photos_out_of_the_networks_depth_say_so(data, name, caveat):
    tone = facealbedo.tone(data / f"fairface/test/{name}.jpg")
    assert caveat in tone.caveats and tone.reach > 25


def test_ordinary_photos_have_no_caveats_whatever_the_skin(data, studio):
    assert all(facealbedo.tone(photo).caveats == () for _, photo in studio)
    assert facealbedo.tone(data / "london/test/043_left.jpg").caveats == ()


def test_a_crop_or_a_hat_leaves_the_tone(data):
    photo = read_photo(data / "london/test/002_front.jpg")
    plain = facealbedo.tone(photo).ita
    assert facealbedo.tone(photo[260:]).ita == pytest.approx(plain, abs=3)
    versions = reframed(photo, find_face(photo))
    assert [facealbedo.tone(versions[name]).ita for name in ("dark_hat", "light_hat")] == pytest.approx(
        [plain] * 2, abs=3
    )


def test_dark_skin_reads_dark_through_a_poor_camera(studio):
    for _, photo in studio[:2]:
        linear = decode(photo[::2, ::2])
        overexposed = np.minimum((linear + 0.01) * [3.5, 3, 2.2], [0.8, 1, 1])  # with flare, a cast and early clipping
        assert facealbedo.tone(compress(encode(overexposed), "JPEG", 60)).type in ("V", "VI")


def test_the_scale_agrees_with_measured_skin(data):
    report = run_benchmark("scale", data=data)
    assert report.figures["largest_gap"] <= 7 and report.figures["missed"] == 0


def test_the_cameras_benchmark_tells_the_truth_from_the_pixels(toy):
    truth = ita(np.array([[70, 9, 11], [66, 11, 15], [61, 12, 16], [56, 13, 18], [46, 13, 19], [33, 10, 12]]))
    figures = run_benchmark("cameras", lambda photo: truth[int(photo.name[1:4]) // 2], data=toy).figures
    assert figures["ranking"] == pytest.approx(1) and figures["light_difference"] == figures["darkest_read_light"] == 0
    assert figures["darkest_mean"] < -15
    assert run_benchmark("cameras", "cheek", data=toy).figures["light_difference"] > 20


def test_the_truth_has_no_gap_on_the_scale(toy):
    truth = ita(np.load(toy / "issa.npz")["lab"])
    figures = run_benchmark("scale", lambda photo: truth[int(photo.stem[-1])] + 3, data=toy).figures
    assert (figures["mean_gap"], figures["largest_gap"]) == pytest.approx((3, 3))
    assert figures["women_minus_men"] == pytest.approx(figures["issa_women_minus_men"])
