"""The head as an animator meets it: its parts, its skeleton, and what stays clean when it moves."""

import io
import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pygltflib
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.data import astronaut

import facealbedo
from facealbedo.albedo.rims import clean_lids, clean_lips
from facealbedo.app.gltf import from_glb
from facealbedo.app.rig import normal_changes, skeleton
from facealbedo.core.colour import LUMINANCE, decode, linear_to_lab
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import read_photo
from facealbedo.graphics.atlas import atlas
from facealbedo.graphics.camera import Camera
from facealbedo.graphics.decimate import decimated
from facealbedo.graphics.light import make_light
from facealbedo.graphics.render import Mesh, render
from facealbedo.morphable.builtin import builtin_head, plain_albedo
from facealbedo.perception.find import find_face

HEAD = builtin_head()
PARTS = ["skin", "eyes", "mouth", "teeth", "lashes"]
LIGHT_SKIN, DARK_SKIN = (0.55, 0.35, 0.27), (0.09, 0.05, 0.035)


def tables(content):
    return json.loads(content[20 : 20 + int.from_bytes(content[12:16], "little")])


def making(rig, *movements):
    return replace(rig, expression={name: float(name.startswith(movements)) for name in rig.expression})


def close_up(rig, albedo):
    "The albedo that each pixel of a front view shows, and which part it belongs to."
    mesh = rig.mesh.moved(rig.mesh.vertices - torch.tensor([0, -0.025, 1]))
    view = render(mesh, torch.from_numpy(decode(albedo))[None], make_light(), Camera.portrait(400, 0.15))
    numbers = torch.arange(len(rig.parts)).repeat_interleave(torch.tensor(list(rig.parts.values())))
    parts = view.fragments.to_image(numbers[view.fragments.face][:, None], -1)[0, ..., 0].numpy()
    return view.albedo[0].numpy(), {name: parts == number for number, name in enumerate(rig.parts)}


def test_each_part_has_a_material_the_skeleton_and_every_expression_with_normals(face):
    content = face.files()["head.glb"]
    file = tables(content)
    assert [each["name"] for each in file["meshes"]] == [each["name"] for each in file["materials"]] == [*PARTS, "hair"]
    for mesh in file["meshes"][:-1]:
        assert dict(zip(mesh["extras"]["targetNames"], mesh["weights"])) == face.expression
        assert [sorted(target) for target in mesh["primitives"][0]["targets"]] == [["NORMAL", "POSITION"]] * 52
    joints = [file["nodes"][number]["name"] for number in file["skins"][0]["joints"]]
    assert joints == ["root", "neck", "head", "eyeLeft", "eyeRight"] and face.expression["mouthSmileLeft"] > 0.2
    scene = trimesh.load(io.BytesIO(content), "glb")
    assert 0.28 < scene.extents[1] < 0.35 and np.allclose(scene.bounds[0, 1], face.rig.neutral.vertices[:, 1].min())


def test_the_joints_at_rest_leave_the_mesh_where_it_is(face):
    file = pygltflib.GLTF2.load_from_bytes(face.files()["head.glb"])
    view = file.bufferViews[file.accessors[file.skins[0].inverseBindMatrices].bufferView]
    inverse = np.frombuffer(file.binary_blob(), np.float32, 5 * 16, view.byteOffset).reshape(5, 4, 4)
    root, neck, head, left, right = (np.array(node.translation) for node in file.nodes[:5])
    places = [root, root + neck, *(root + neck + head + each for each in (0, left, right))]
    assert np.allclose(inverse[:, 3, :3], np.negative(places), atol=1e-6)


def test_the_whole_face_follows_the_head_and_an_eye_turns_about_its_centre(face):
    rig, joints = face.rig, skeleton(face.rig)
    assert (joints["head"].weights[HEAD.landmarks.corners] == 1).all()
    assert joints["root"].weights[rig.neutral.vertices[:, 1].argmin()] > 0.9
    eyeball = rig.neutral.vertices.numpy()[joints["eyeLeft"].weights == 1]
    radii = np.linalg.norm(eyeball - joints["eyeLeft"].place, axis=1)
    assert joints["eyeLeft"].place[0] > 0.02 and radii.std() < 0.001


@pytest.mark.parametrize("name", ["eyeBlinkLeft", "jawOpen", "mouthSmileRight"])
def test_morph_normals_are_those_of_the_moved_mesh(face, name):
    wanted, at_rest = making(face.rig, name).mesh.normals, face.rig.neutral.normals
    stored = at_rest + normal_changes(face.rig)[list(face.expression).index(name)]
    assert (stored - wanted).norm(dim=1).mean() < 0.15 * (at_rest - wanted).norm(dim=1).mean()


def test_teeth_face_outwards_and_the_lower_ones_move_with_the_jaw(face):
    rig = face.rig
    teeth = rig.neutral.faces[rig.spans["teeth"]].unique()
    dropped = (rig.neutral.vertices - making(rig, "jawOpen").mesh.vertices)[teeth, 1]
    assert (dropped > 0.005).sum() == (dropped.abs() < 1e-4).sum() == len(teeth) / 2
    for jaw in teeth.chunk(2):
        assert rig.neutral.normals[jaw[rig.neutral.vertices[jaw, 2].argmax()], 2] > 0.5


def test_a_blink_hides_the_eyes_and_takes_the_lashes_down(face):
    (_, opened), (_, shut) = (close_up(making(face.rig, *names), face.albedo) for names in ((), ("eyeBlink",)))
    assert shut["eyes"].sum() < 0.05 * opened["eyes"].sum()
    assert shut["lashes"].nonzero()[0].mean() > opened["lashes"].nonzero()[0].mean() + 10


def test_nothing_of_the_photo_but_its_colour_is_on_an_eyeball(face):
    marked = astronaut().copy()
    for eye in face.landmarks[36:42], face.landmarks[42:48]:
        x, y = np.rint(eye.mean(0)).astype(int)
        marked[y, x + 4] = 0, 255, 0
    colours, parts = close_up(face.rig, facealbedo.estimate(marked).albedo)
    red, green, _ = colours[parts["eyes"]].T
    assert (green - red).max() < 0.03


@pytest.mark.parametrize("skin", [LIGHT_SKIN, DARK_SKIN])
def test_teeth_leave_the_lips_and_lashes_the_lids(skin):
    texels = atlas(HEAD.mean, 1024)
    clean = texels(plain_albedo(HEAD, torch.tensor(skin)))
    lips, inside = (texels(HEAD.masks[name]) > 0.5 for name in ("lips", "mouth"))
    teeth = lips & (cv2.dilate(np.uint8(inside), np.ones((45, 45))) > 0)
    lids = texels(HEAD.expression_basis[HEAD.expression_names.index("eyeBlinkLeft")].norm(dim=1)) > 0.005
    stripes = np.arange(1024) % 8 < 2
    soiled = np.where((teeth & ~stripes)[..., None], np.float32([0.6, 0.55, 0.45]), clean)
    soiled[lids & stripes] = 0.005
    for albedo in clean, soiled:
        clean_lids(albedo)
        clean_lips(albedo, parted=1)
    for region in teeth, lids:
        assert np.abs(np.log(soiled[region] @ LUMINANCE / (clean[region] @ LUMINANCE))).mean() < 0.12


@pytest.mark.parametrize(
    ("photo", "lightness", "most_yellow"), [("100_front", (32, 50), 0), ("061_front", (8, 20), 12)]
)
def test_a_blue_iris_is_blue_and_a_dark_one_dark(data, photo, lightness, most_yellow):
    found, _, yellow = linear_to_lab(decode(facealbedo.estimate(data / f"london/train/{photo}.jpg").albedo[973, 75]))
    assert lightness[0] < found < lightness[1] and yellow < most_yellow


def test_eyes_moved_sideways_in_the_photo_turn_the_same_way(data):
    photo = read_photo(data / "london/train/127_front.jpg")
    points = find_face(photo).points68
    openings = np.zeros(photo.shape[:2], np.uint8)
    cv2.fillPoly(openings, [np.rint(eye).astype(np.int32) for eye in (points[36:42], points[42:48])], 1)
    gazes = []
    for shift in -12, 12:
        moved = np.where(openings[..., None], np.roll(photo, shift, 1), photo)
        found = facealbedo.estimate(moved).expression
        assert found["eyeLookOutLeft"] == found["eyeLookInRight"]
        gazes.append(found["eyeLookOutLeft"] - found["eyeLookInLeft"])
    assert gazes[0] < -0.2 and gazes[1] > 0.2


def test_the_light_head_is_small_and_looks_the_same_when_it_moves(invoke, face, validate, tmp_path):
    assert invoke("export", face.save(tmp_path / "result"), "--light", "--out", tmp_path).exit_code == 0
    validate(tmp_path / "head-light.glb")
    light, hair = from_glb((tmp_path / "head-light.glb").read_bytes())
    assert len(light.neutral.faces) + len(hair.mesh.faces) <= 10_000
    assert list(light.parts) == PARTS and light.expression == face.expression
    for movements in (), ("eyeBlink", "jawOpen"), ("mouthSmile", "mouthUpperUp"):
        (full, parts), (less, fewer) = (close_up(making(rig, *movements), face.albedo) for rig in (face.rig, light))
        assert np.abs(full - less).mean() < 0.006
        assert (parts["teeth"] != fewer["teeth"]).sum() <= 0.12 * parts["teeth"].sum() + 30


def test_a_light_head_never_replaces_anothers(face, tmp_path):
    stored = facealbedo.load(Path(__file__).parent / "format-1")
    for _ in range(2):
        facealbedo.export(stored, tmp_path, light=True)
    with pytest.raises(FaceAlbedoError, match="another face"):
        facealbedo.export(face, tmp_path, light=True)


def test_a_result_of_format_1_is_written_again_whole(validate, tmp_path):
    stored = facealbedo.load(Path(__file__).parent / "format-1")
    again = facealbedo.load(stored.save(tmp_path))
    validate(tmp_path / "head.glb")
    assert again.mesh.vertices.equal(stored.mesh.vertices) and again.rig.shapes.equal(stored.rig.shapes)
    assert again.to_dict() == stored.to_dict() and again.mesh.faces.equal(stored.mesh.faces)


@settings(max_examples=8)
@given(st.integers(60, 1280))
def test_a_decimated_sphere_stays_closed_and_round(triangles):
    sphere = trimesh.creation.icosphere(3)
    vertices, faces = torch.tensor(sphere.vertices).float(), torch.tensor(sphere.faces)
    light, kept = decimated(Mesh(vertices, faces, vertices[:, :2], faces), triangles)
    surface = trimesh.Trimesh(light.vertices, light.faces)
    assert triangles - 2 < len(light.faces) == kept.sum() <= triangles
    assert surface.is_watertight and surface.volume > 0.7 * sphere.volume
