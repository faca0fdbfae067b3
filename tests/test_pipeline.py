from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from skimage.data import astronaut

import facealbedo
from facealbedo.app.pipeline import Pipeline
from facealbedo.core.colour import decode, encode, linear_to_lab
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import read_photo
from facealbedo.evaluation.images import View
from facealbedo.graphics.atlas import atlas
from facealbedo.graphics.light import make_light, shade
from facealbedo.morphable.builtin import builtin_head, cheek_colour

HEAD = builtin_head()


def test_one_tone_everywhere(face):
    assert face.albedo.shape == (1024, 1024, 3)
    assert face.skin_tone == facealbedo.tone(astronaut())
    meshes = face.mesh, Pipeline().mesh(astronaut())
    assert torch.allclose(*(HEAD.landmarks.on(each.vertices)[:36] for each in meshes), atol=1e-6)
    assert linear_to_lab(cheek_colour(HEAD, face.albedo)) == pytest.approx(face.skin_tone.lab, abs=0.1)
    assert face.skin_tone.ita_low < face.skin_tone.ita < face.skin_tone.ita_high


def test_the_render_gives_back_the_photo(face):
    view = View(astronaut())
    assert np.abs(view.overlaid(face) - view.crop.astype(float))[view.mask].mean() < 14


def test_side_light_goes_to_the_light_and_not_the_albedo(face):
    ramp = np.interp(np.arange(512), [175, 275], [0.25, 1])[None, :, None]
    lit = facealbedo.estimate(encode(decode(astronaut()) * ramp))
    cheeks = atlas(HEAD.mean, 1024)(HEAD.masks["cheeks"]) > 0.5
    left, right = (decode(lit.albedo)[:, half][cheeks[:, half]].mean() for half in (slice(512), slice(512, None)))
    assert left == pytest.approx(right, rel=0.08)
    sides = torch.tensor([[-0.6, 0, 0.8], [0.6, 0, 0.8]])
    change = (shade(sides, lit.light) / shade(sides, face.light)).mean(1)
    assert change[1] > 1.5 * change[0]


def test_no_seam_at_the_back_of_the_head(face):
    assert np.abs(face.albedo[:900, 0].astype(int) - face.albedo[:900, -1]).max() <= 1


@pytest.mark.parametrize("name", ["061_front", "083_smile", "044_left"])
def test_no_background_on_the_head(data, name):
    photo = read_photo(data / f"london/train/{name}.jpg").copy()
    wall = np.zeros((1026, 1026), np.uint8)
    for corner in (5, 5), (1018, 5):
        cv2.floodFill(photo, wall, corner, (0, 255, 0), (14,) * 3, (14,) * 3, cv2.FLOODFILL_FIXED_RANGE)
    red, green, _ = facealbedo.estimate(photo).albedo[:900].astype(int).transpose(2, 0, 1)
    assert wall.mean() > 0.1 and (green > red + 10).mean() < 2e-4


def test_saved_results_load_whole(face, tmp_path):
    again = facealbedo.load(face.save(tmp_path))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["albedo.png", "head.glb", "overview.png", "result.json"]
    assert again.to_dict() == face.to_dict() and again.mesh.vertices.equal(face.mesh.vertices)
    assert (again.albedo == face.albedo).all() and again._repr_png_() == face._repr_png_()
    views = [np.asarray(each.render(make_light((1, 0, 1), 1), yaw=30, size=64), int) for each in (face, again)]
    assert np.abs(views[0] - views[1]).max() <= 1


def test_a_result_of_format_1_still_opens():
    stored = facealbedo.load(Path(__file__).parent / "format-1")
    assert stored.skin_tone.lab == (65.0, 10.0, 15.0) and stored.mesh.faces.shape == (200, 3)
    assert stored.skin_tone.caveats == ("covered",) and list(stored.expression.values()) == [0.25, 0.5]
    assert stored.rig.shapes.shape[0] == 2 and stored.motion.angles[1].tolist() == [1, 2, 3]
    assert stored.landmarks.shape == (68, 2) and stored.render(size=32).size == (32, 32)


def test_saving_never_replaces_other_files(face, tmp_path):
    (tmp_path / "albedo.png").write_text("mine")
    with pytest.raises(FaceAlbedoError, match="not a facealbedo result"):
        face.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["albedo.png", "head.glb", "result.json"])
def test_a_damaged_result_is_named(face, tmp_path, name):
    path = face.save(tmp_path) / name
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(FaceAlbedoError, match=tmp_path.name):
        facealbedo.load(tmp_path)


def test_the_glb_passes_the_khronos_validator(face, validate, tmp_path):
    validate(face.save(tmp_path) / "head.glb")
