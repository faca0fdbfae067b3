import math

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from facealbedo.graphics.camera import Camera, pose, rotation
from facealbedo.graphics.light import environment_directions, environment_light, harmonics, make_light, shade
from facealbedo.graphics.raster import rasterise
from facealbedo.graphics.render import Mesh, render
from facealbedo.morphable.builtin import builtin_head

seeds = st.integers(0, 2**31)


def face_picture(fragments):
    return fragments.to_image(fragments.face[:, None], -1)[..., 0]


def every_pixel_against_every_triangle(screen, faces, size):
    row, column = np.indices(size) + 0.5
    nearness, best = np.zeros(size), np.full(size, -1)
    for number, corners in enumerate(screen.double().numpy()[faces]):
        weights = np.stack([column, row, np.ones(size)], -1) @ np.linalg.inv(np.c_[corners[:, :2], np.ones(3)])
        here = (weights >= 0).all(-1) * (weights @ (1 / corners[:, 2]))
        best, nearness = np.where(here > nearness, number, best), np.maximum(here, nearness)
    return best


@given(seeds)
def test_rasteriser_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    screen, faces = (
        torch.tensor(rng.uniform([-10, -10, 1], [40, 30, 3], (3, 24, 3))).float(),
        torch.arange(24).view(8, 3),
    )
    expected = np.stack([every_pixel_against_every_triangle(each, faces, (20, 30)) for each in screen])
    assert (face_picture(rasterise(screen, faces, (20, 30))).numpy() != expected).sum() <= 1


@given(seeds)
def test_shared_edges_leave_no_cracks(seed):
    grid = np.indices((9, 9)).reshape(2, -1).T * 4 - 4.5 + np.random.default_rng(seed).integers(0, 2, (81, 2))
    cells = np.arange(81).reshape(9, 9)[:-1, :-1].reshape(-1, 1)
    faces = torch.tensor(np.concatenate([cells + np.array([0, 1, 9]), cells + np.array([1, 10, 9])]))
    assert rasterise(torch.tensor(np.c_[grid, np.ones(81)])[None].float(), faces, (24, 24)).mask.all()


@pytest.mark.parametrize("corner", [[0, 0, -1], [math.nan, 0, 1], [0, math.inf, 1], [5, 5, 1]])
def test_unusable_triangles_are_dropped(corner):
    screen = torch.tensor([[corner, [5, 5, 1], [0, 9, 1]]]).float()
    assert not rasterise(screen, torch.tensor([[0, 1, 2]]), (10, 10)).mask.any()


def test_weights_are_perspective_correct():
    points, faces = torch.tensor([[-1.0, -1, -1], [4, -1, -5], [0, 3, -3]]), torch.tensor([[0, 1, 2]])
    camera = Camera(20, (16, 16), (32, 32), roll=0.3)
    fragments = rasterise(camera.project(points)[None], faces, camera.size)
    centres = torch.stack([fragments.pixel % 32, fragments.pixel // 32], 1) + 0.5
    assert torch.allclose(camera.project(fragments.interpolate(points, faces))[:, :2], centres, atol=1e-3)


def test_pytorch3d_backend_agrees():
    pytest.importorskip("pytorch3d")
    mesh = builtin_head().mean
    screen = Camera(300, (50, 40), (80, 112)).project(
        pose(mesh.vertices, torch.eye(3)[:2] / 2, torch.tensor([0, 0, -1.0]))
    )
    ours, theirs = (face_picture(rasterise(screen, mesh.faces, (80, 112), name)) for name in ("torch", "pytorch3d"))
    assert (ours == theirs).float().mean() > 0.999


@pytest.mark.parametrize("texture_shape", [(1, 4, 4, 3), (1, 12, 3)])
def test_gradients_match_finite_differences(texture_shape):
    torch.manual_seed(0)
    ball = trimesh.creation.icosahedron()
    faces, uv = torch.tensor(ball.faces), torch.rand(12, 2).double()

    def picture(vertices, angles, translation, light, texture):
        return render(
            Mesh(pose(vertices, angles, translation), faces, uv, faces), texture, light, Camera.portrait(10)
        ).image

    inputs = (
        torch.tensor(ball.vertices) / 8,
        torch.rand(3),
        torch.tensor([0, 0, -1.0]),
        make_light(strength=0.5),
        torch.rand(texture_shape),
    )
    assert torch.autograd.gradcheck(picture, [each.double().requires_grad_() for each in inputs])


def test_a_batch_renders_like_its_members():
    head, camera = builtin_head(), Camera.portrait(48)
    vertices = pose(head.mean.vertices, torch.eye(3) / 2, torch.tensor([0, 0, -1.0]))
    lights = torch.stack([make_light(tuple(axis), 1, 0.2) for axis in np.eye(3)])
    together = render(head.mean.moved(vertices), head.texture_mean[None], lights, camera).image
    apart = [
        render(head.mean.moved(each), head.texture_mean[None], light, camera).image
        for each, light in zip(vertices, lights)
    ]
    assert torch.allclose(together, torch.cat(apart), atol=1e-5)


@given(st.tuples(*[st.floats(-3, 3)] * 3))
def test_rotation_is_z_y_x(angles):
    assert rotation(torch.tensor(angles)).numpy() == pytest.approx(
        Rotation.from_euler("xyz", angles).as_matrix(), abs=1e-5
    )


@given(seeds)
def test_shading_matches_numerical_integration(seed):
    torch.manual_seed(seed)
    directions, solid_angle = environment_directions(96, 192)
    light, normals = torch.randn(9, 3), torch.nn.functional.normalize(torch.randn(20, 3))
    radiance = harmonics(directions) @ light
    integral = (
        (normals @ directions.flatten(0, 1).T).clamp(min=0)
        @ (radiance * solid_angle[..., None]).flatten(0, 1)
        / math.pi
    )
    assert torch.allclose(environment_light(radiance), light, atol=3e-3)
    assert torch.allclose(shade(normals, light), integral, atol=3e-3)
