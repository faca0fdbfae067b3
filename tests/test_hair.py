"""Hair: who gets it, what shape and colour it has, and that it is stored whole."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.data import astronaut

import facealbedo
from facealbedo.albedo.projection import retone
from facealbedo.app.pipeline import Pipeline
from facealbedo.app.stills import known_still
from facealbedo.core.colour import decode, linear_to_lab
from facealbedo.core.photo import read_photo
from facealbedo.morphable.builtin import STUDIO, builtin_head, cheek_colour
from facealbedo.morphable.scalp import LONGEST, on_chart, rays

estimated = cache(facealbedo.estimate)
BACK_OF_HEAD = np.s_[100:300, :12]  # in the skin's map


def lightness(codes):
    return linear_to_lab(decode(codes).reshape(-1, 3).mean(0))[0]


def studio(data, person):
    return estimated(data / f"london/train/{person}_front.jpg")


@settings(max_examples=30)
@given(st.floats(-179, 179), st.floats(0.001, LONGEST), st.floats(0.03, 0.2))
def test_a_point_on_a_ray_is_charted_at_that_ray(around, down, radius):
    start, direction = rays(np.array(around), np.array(down))
    assert on_chart(start + radius * direction) == pytest.approx((around, down, radius), abs=1e-6)


def test_hair_is_saved_and_loaded_whole(face, validate, tmp_path):
    again = facealbedo.load(face.save(tmp_path))
    validate(tmp_path / "head.glb")
    assert (again.hair.albedo == face.hair.albedo).all() and again.hair.mesh.vertices.equal(face.hair.mesh.vertices)
    assert again.render(STUDIO, yaw=120, size=96) == face.render(STUDIO, yaw=120, size=96)


def test_the_shell_faces_outwards_and_leaves_the_eyes_free(face):
    mesh = face.hair.mesh
    assert mesh.normals[mesh.vertices[:, 1].argmax(), 1] > 0.5
    shown, hidden = (np.asarray(each.render(STUDIO, size=128)) for each in (face, replace(face, hair=None)))
    whole, _ = face.with_hair(64)
    assert len(whole.faces) == len(face.mesh.faces) + len(mesh.faces) and (shown != hidden).any()
    x, y, z = mesh.vertices.T
    assert not ((x.abs() < 0.045) & (y < 0.02) & (z > 0.05)).any()


def test_hair_changes_the_scalp_and_neither_the_face_nor_the_tone(face):
    bald = Pipeline(hair=False).estimate(astronaut())
    assert bald.hair is None and bald.skin_tone == face.skin_tone
    assert (bald.albedo[260:, 280:744] == face.albedo[260:, 280:744]).all()
    assert lightness(face.albedo[BACK_OF_HEAD]) < lightness(bald.albedo[BACK_OF_HEAD]) - 10


@pytest.mark.parametrize("number", [60_000, 60_006, 60_012, 60_018])
def test_a_bald_head_stays_bald(number):
    face = facealbedo.estimate(known_still(number).picture)
    cheeks = linear_to_lab(cheek_colour(builtin_head(), face.albedo))[0]
    assert face.hair is None and abs(lightness(face.albedo[BACK_OF_HEAD]) - cheeks) < 8


def test_cropped_hair_on_dark_skin_is_painted_and_is_not_grey(data):
    face = studio(data, "061")
    assert face.hair is None and lightness(face.albedo[BACK_OF_HEAD]) < face.skin_tone.lab[0]


def test_long_hair_hangs_and_coiled_hair_stands(data):
    long, coiled = (studio(data, person).hair.mesh.vertices[:, 1] for person in ("120", "096"))
    assert long.min() < -0.11 < -0.08 < coiled.min() and coiled.max() > long.max() + 0.015


def test_black_hair_is_dark_and_blond_hair_light(data):
    assert lightness(studio(data, "096").hair.albedo) < 25 < 40 < lightness(studio(data, "081").hair.albedo)


def test_fair_hair_that_lies_flat_is_not_taken_for_dark_stubble(data):
    assert lightness(estimated(data / "london/test/002_front.jpg").albedo[BACK_OF_HEAD]) > 33


@pytest.mark.parametrize(("person", "angle"), [("096", 40), ("120", -40)])
def test_a_new_tone_leaves_the_hair_as_it_is(data, person, angle):
    albedo = studio(data, person).albedo
    assert lightness(retone(albedo, angle)[BACK_OF_HEAD]) == pytest.approx(lightness(albedo[BACK_OF_HEAD]), abs=2)


def test_a_photo_cut_through_the_hair_gives_a_head_of_ordinary_size(data):
    face = facealbedo.estimate(read_photo(data / "london/train/067_front.jpg")[230:, 270:760])
    assert face.hair.mesh.vertices[:, 1].max() < 0.16 and face.hair.mesh.vertices[:, 0].abs().max() < 0.13
