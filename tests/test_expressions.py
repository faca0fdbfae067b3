"""Blinks, winks and smiles, as `estimate` reads them."""

import numpy as np
import pytest
from skimage.data import astronaut

import facealbedo
from facealbedo.app.pipeline import Pipeline
from facealbedo.app.stills import known_still
from facealbedo.core.photo import read_photo
from facealbedo.morphable.model import LOWER_RIM, UPPER_RIM
from facealbedo.perception.closeups import LIPS, MOVEMENTS, look_closer
from facealbedo.perception.find import find_face
from facealbedo.training.closeups import taught, with_eye_shut
from facealbedo.training.labelled import teacher_in

PIPELINE = Pipeline()
HEAD = PIPELINE.head


def fitted(photo):
    return PIPELINE.place(PIPELINE.geometry(HEAD, photo, find_face(photo))).face


def strengths(photo):
    return fitted(photo).expression[[HEAD.expression_names.index(name) for name in MOVEMENTS]].numpy()


@pytest.mark.parametrize("number", range(60_000, 60_012))
def test_a_rendered_blink_wink_and_smile_are_read(number):
    still = known_still(number)
    found = strengths(still.picture)
    assert np.where(still.strengths[:2] > 0.5, found[:2] >= 0.7, found[:2] <= 0.2).all()
    assert found[2:] == pytest.approx(still.strengths[2:], abs=0.3)


def test_a_wink_in_a_photo_reaches_the_result_and_a_mirror_swaps_it():
    winking, _ = with_eye_shut(astronaut(), find_face(astronaut()).points, "left")
    for photo, shut, opened in (winking, "Left", "Right"), (winking[:, ::-1], "Right", "Left"):
        expression = facealbedo.estimate(photo).expression
        assert expression[f"eyeBlink{shut}"] >= 0.7 and expression[f"eyeBlink{opened}"] <= 0.2
        assert expression["mouthSmileLeft"] >= 0.5


def test_eyes_behind_dark_glasses_are_open():
    photo = astronaut().copy()
    photo[91:114, 186:264] = 8
    assert strengths(photo)[:2].max() <= 0.2


@pytest.mark.parametrize("person", ["096", "042", "061", "099", "100", "005"])
def test_a_face_at_rest_has_open_eyes_and_shut_lips(data, person):
    photo = read_photo(data / f"london/train/{person}_front.jpg")
    face = fitted(photo)
    points = HEAD.dense_landmarks.on(HEAD.shape(face.identity, face.expression))
    assert strengths(photo).max() <= 0.2 and (points[UPPER_RIM, 1] - points[LOWER_RIM, 1]).max() < 0.001


def test_the_lips_of_turned_faces_come_nearer_to_the_teachers(data):
    before, after = [], []
    for file in sorted((data / "london/test").glob("*_left.jpg"))[:6]:
        found, wanted, _ = taught(photo := read_photo(file), teacher_in(data))
        for errors, points in (before, found.points), (after, look_closer(photo, found).found.points):
            errors.append(np.linalg.norm(points[LIPS, :2] - wanted[LIPS, :2], axis=1).mean())
    assert np.mean(after) < 0.6 * np.mean(before)
