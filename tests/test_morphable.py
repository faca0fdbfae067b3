import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from facealbedo.graphics.atlas import atlas
from facealbedo.graphics.camera import Camera, pose
from facealbedo.graphics.render import sample
from facealbedo.morphable.builtin import builtin_head
from facealbedo.morphable.fit import fit_landmarks
from facealbedo.morphable.ict import load_ict
from facealbedo.morphable.transfer import AGREED, TextureTransfer, read_marked_mesh
from facealbedo.training.skin_maps import landmark_uvs

HEAD = builtin_head()


def test_the_head_has_what_it_promises():
    assert HEAD.layout[:2] == [80, 52] and {"jawOpen", "eyeBlinkLeft", "tongueOut"} <= set(HEAD.expression_names)
    assert (HEAD.expression_basis.flatten(1).abs().amax(1) > 5e-4).all()
    points = HEAD.landmarks.on(HEAD.mean.vertices)
    assert 0.08 < points[45, 0] - points[36, 0] < 0.1 and points[:, 2].argmax() in (29, 30)
    assert atlas(HEAD.mean, 256)(HEAD.masks["face"]).mean() > 0.5


def test_the_skin_is_closed_and_its_map_has_no_folds():
    skin = HEAD.mean.part((HEAD.masks["eyes"] + HEAD.masks["mouth"])[HEAD.mean.faces].amin(1) < 1)
    sides = (skin.uv[skin.face_uvs[:, 1:]] - skin.uv[skin.face_uvs[:, :1]]).double()
    assert (sides.det()[skin.uv[skin.face_uvs][:, 0, 1] < 0.9] < 0).all()
    pieces = trimesh.Trimesh(HEAD.mean.vertices, HEAD.mean.faces).split(only_watertight=False, repair=False)
    assert max(pieces, key=lambda piece: len(piece.faces)).is_watertight


def test_mirroring_the_map_mirrors_the_head():
    positions = atlas(HEAD.mean, 256)(HEAD.mean.vertices)[:225]
    assert np.abs(positions[:, ::-1] * [-1, 1, 1] - positions).mean() < 5e-4


@settings(max_examples=15)
@given(st.floats(-0.4, 0.4), st.floats(-0.9, 0.9), st.floats(-3, 3), st.integers(100, 3000))
def test_fitting_recovers_the_pose(pitch, yaw, roll, size):
    angles, camera = torch.tensor([pitch, yaw, roll]), Camera.portrait(size)
    points = HEAD.dense_landmarks.on(HEAD.mean.vertices) + HEAD.dense_bias
    points = camera.project(pose(points - points.mean(0), angles, torch.tensor([0, 0, -1.0])))
    found, _ = fit_landmarks(HEAD, (points * torch.tensor([1, 1, camera.focal])).numpy(), camera.size)
    assert torch.allclose(found.angles, angles, atol=0.03) and found.identity.norm() < 1.5


def test_ict_loads_alike_from_both_forms(data):
    packed, upstream = load_ict(data / "ict/ict_facekit.npz"), load_ict(data / "ict/FaceXModel")
    assert packed.layout[:2] == [100, 53] and packed.mean.faces.shape == upstream.mean.faces.shape
    assert torch.allclose(packed.mean.vertices, upstream.mean.vertices, atol=1e-6)
    assert torch.allclose(packed.identity_basis[0], upstream.identity_basis[0], atol=2e-5)
    assert torch.allclose(packed.mean.uv, upstream.mean.uv, atol=1e-5)


def test_transfer_to_ict_places_landmarks_that_it_was_not_given(data, tmp_path):
    ict = load_ict(data / "ict/ict_facekit.npz")
    (tmp_path / "head.obj").write_bytes((data / "ict/FaceXModel/generic_neutral_mesh.obj").read_bytes())
    np.save(tmp_path / "head.npy", ict.landmarks.on(ict.mean.vertices) * 100)
    given, withheld = AGREED[::2], AGREED[1::2]
    transfer = TextureTransfer(HEAD, read_marked_mesh(tmp_path / "head.obj"), 256, given)
    positions = torch.from_numpy(transfer(atlas(HEAD.mean, 512)(HEAD.mean.vertices)))
    places = torch.from_numpy(landmark_uvs(ict.mean.part(ict.triangles("face")), ict.landmarks))
    errors = (sample(positions[None], places[None])[0] - HEAD.landmarks.on(HEAD.mean.vertices))[withheld]
    assert errors.norm(dim=1).mean() == pytest.approx(0, abs=0.0025)
