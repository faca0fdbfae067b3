import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import data as pictures

from facealbedo.core.photo import PhotoError, read_photo
from facealbedo.perception.align import Frame
from facealbedo.perception.find import find_face
from facealbedo.perception.landmarks import MESH_TO_68
from facealbedo.training.corrupt import add_noise

PHOTO = pictures.astronaut()


@given(st.floats(60, 200), st.floats(-3, 3), st.sampled_from([16, 64, 256]))
def test_crop_and_coordinates_agree(side, roll, size):
    frame = Frame((200, 190), side, roll)
    coordinates = np.indices((400, 400), np.float32).T + 0.5
    expected = frame.to_photo((np.indices((size, size)).T + 0.5) / size)
    assert np.abs(frame.crop(np.ascontiguousarray(coordinates), size) - expected)[1:-1, 1:-1].max() < 0.3
    assert np.allclose(frame.to_photo(frame.from_photo(expected)), expected)


def scene(*placed):
    wide = cv2.resize(pictures.rocket(), (3000, 2000))
    for left, top, side in placed:
        wide[top : top + side, left : left + side] = cv2.resize(PHOTO, (side, side), interpolation=cv2.INTER_AREA)
    return wide


@pytest.mark.parametrize(
    ("photo", "nose"),
    [
        (PHOTO[70:180, 175:275], (49, 57)),
        (PHOTO // 8, (224, 127)),
        (add_noise(PHOTO[20:244, 110:334] // 3, "salt and pepper", 50, np.random.default_rng(0)), (114, 107)),
        (np.rot90(PHOTO, 2).copy(), (288, 385)),
        (scene((2300, 300, 256)), (2412, 364)),
        (scene((100, 100, 700), (1500, 500, 1400)), (2112, 847)),
    ],
    ids=["tight", "dim", "speckled", "upside down", "small in a wide scene", "largest of two"],
)
def test_finds_the_face(photo, nose):
    face = find_face(photo)
    assert math.dist(face.points68[30], nose) < 0.08 * face.frame.side


@pytest.mark.parametrize("name", ["coffee", "rocket", "brick", "coins", "chelsea"])
def test_no_face_in_other_pictures(name):
    with pytest.raises(PhotoError, match="no face"):
        find_face(read_photo(getattr(pictures, name)()))


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2)])
def test_odd_shapes_have_no_face(shape):
    with pytest.raises(PhotoError, match="no face"):
        find_face(np.zeros((*shape, 3), np.uint8))


def test_our_68_points_are_near_a_published_table(data):
    face, theirs = find_face(PHOTO), np.loadtxt(data / "models/facemesh_to_68.txt", int)
    distances = np.linalg.norm(face.points[theirs, :2].mean(1) - face.points[MESH_TO_68, :2].mean(1), axis=1)
    assert distances.mean() < 0.02 * math.dist(*face.points68[[36, 45]])


@pytest.mark.parametrize(
    ("name", "shut"), [("061_front", True), ("025_front", True), ("025_smile", False), ("083_smile", False)]
)
def test_shut_lips_are_shut_whatever_their_fullness(data, name, shut):
    points = find_face(read_photo(data / f"london/train/{name}.jpg")).points
    assert (math.dist(points[13, :2], points[14, :2]) < 1) == shut
