"""Input that has no right answer is refused, and doubts are shown with the answer."""

import csv
from datetime import datetime

import numpy as np
import pytest
from PIL import Image
from skimage import data as pictures

import facealbedo
from facealbedo.albedo.delight import regions_of, resized
from facealbedo.app.pipeline import Pipeline
from facealbedo.app.shots import shots_of
from facealbedo.app.widgets import your_photo
from facealbedo.core.colour import SkinTone, decode, encode, linear_to_lab
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import PhotoError
from facealbedo.core.pictures import file_bytes
from facealbedo.morphable.builtin import builtin_head
from facealbedo.training.corrupt import compress

PORTRAIT = pictures.astronaut()[:256, 96:352].copy()
NOT_FACES = {
    "wall": pictures.brick,
    "black": lambda: np.zeros((200, 200), np.uint8),
    "skin": lambda: np.full((200, 200, 3), (200, 150, 120), np.uint8),
    "retina": pictures.retina,
    "cup": pictures.coffee,
}


@pytest.mark.parametrize("choice", ["cropped", (20, 20, 180, 180)])
@pytest.mark.parametrize("name", NOT_FACES)
def test_a_box_or_a_crop_must_hold_a_face(name, choice):
    with pytest.raises(PhotoError, match="no face"):
        facealbedo.tone(NOT_FACES[name](), choice)


def test_a_box_beside_a_face_does_not_measure_it():
    with pytest.raises(PhotoError, match="no face"):
        facealbedo.tone(pictures.astronaut(), (240, 50, 400, 210))


def test_cropped_faces_pass_when_dark_light_or_covered(data):
    photos = [*sorted((data / "occluded").glob("*.jpg"))[::6], *(data / "relit/test").glob("0[04][23]_*")]
    assert len([shots_of(photo, "cropped") for photo in photos]) > 20


@pytest.mark.parametrize("job", ["tone", "estimate"])
def test_photos_of_two_people_are_refused_and_the_odd_one_is_named(data, invoke, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photos = [data / f"london/test/{name}.jpg" for name in ("043_front", "002_front", "002_smile")]
    odd, usual = str(invoke(job, *photos, "--same-person").exception).split("too far from")
    assert "043_front" in odd and "002_" not in odd and "002_" in usual and not list(tmp_path.iterdir())
    with pytest.raises(FaceAlbedoError, match="043_front"):
        getattr(facealbedo, f"{job}_person")(photos[:2])


def test_a_vague_photo_does_not_join_two_people():
    tones = iter(
        [SkinTone.around([68, 10, 13], 15), SkinTone.around([50, 10, 13], 70), SkinTone.around([35, 10, 13], 14)]
    )
    with pytest.raises(FaceAlbedoError, match=r"skin in photos\[0\]"):
        Pipeline(skin_tone=lambda *_: next(tones)).estimate_person([PORTRAIT, PORTRAIT[1:], PORTRAIT[2:]])


def test_caveats_are_shown_wherever_a_tone_is(invoke, tmp_path):
    grey = Image.fromarray(PORTRAIT).convert("L")
    grey.save(photo := tmp_path / "grey.png")
    (caveat, *_) = caveats = facealbedo.tone(photo).caveats
    invoke("audit", photo, "--out", tmp_path)
    for text in invoke("tone", photo, "--csv").stdout, (tmp_path / "tones.csv").read_text():
        (row,) = csv.DictReader(text.splitlines())
        assert row["caveats"] == "; ".join(caveats)
    assert caveat in invoke("estimate", photo, "--out", tmp_path).stdout
    upload, note, _ = your_photo().children
    upload.value = ({"name": "a", "type": "", "size": 0, "last_modified": datetime.now(), "content": file_bytes(grey)},)
    assert caveat in note.value.split("<a")[0]


def assert_natural_colours(photo):
    """The skin has no blotches of another hue, the lips are redder than it, and neither eyes nor hair are violet."""
    face = facealbedo.estimate(photo)
    _, redness, yellowness = linear_to_lab(decode(face.albedo[100:300, :12]).mean((0, 1)))  # the back of the head
    assert -3 < redness < 18 and -3 < yellowness < 28
    face = Pipeline(hair=False).estimate(photo)
    regions = regions_of(builtin_head())
    redness, yellowness = linear_to_lab(resized(decode(face.albedo), 256))[..., 1:].transpose(2, 0, 1)
    skin, lips, eyes = (regions[name][..., 0] > 0.9 for name in ("skin", "lips", "eyes"))
    skin &= regions["face"][..., 0] > 0.9
    _, usual_redness, usual_yellowness = face.skin_tone.lab
    assert np.quantile(np.hypot(redness - usual_redness, yellowness - usual_yellowness)[skin], 0.99) < 8
    assert redness[lips].mean() > redness[skin].mean() + 1
    assert np.quantile(yellowness[eyes], 0.05) > -4


@pytest.mark.parametrize("lamp", [(1, 0.02, 0.005), (0.02, 0.1, 1), (0.3, 0.1, 0.01)], ids=["red", "blue", "dim"])
def test_a_lamp_of_one_colour_leaves_a_natural_map(lamp):
    noise = np.random.default_rng(0).normal(0, 3, PORTRAIT.shape)
    photo = (encode(decode(PORTRAIT) * lamp) + noise).clip(0, 255).astype(np.uint8)
    assert_natural_colours(compress(photo, "JPEG", 75))


@pytest.mark.parametrize("channels", [[1, 1, 1], [2, 1, 0]], ids=["grey", "bgr"])
def test_grey_or_swapped_channels_leave_a_natural_map(channels):
    assert_natural_colours(PORTRAIT[..., channels].copy())


@pytest.mark.parametrize("name", ["27040", "9238"])
def test_real_photos_in_coloured_light_leave_a_natural_map(data, name):
    assert_natural_colours(data / f"fairface/test/{name}.jpg")
