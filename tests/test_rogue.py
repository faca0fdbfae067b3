import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat
from scipy.spatial.transform import Rotation
from skimage.data import astronaut

import facealbedo
from facealbedo.albedo.id2albedo import ENCODERS, encoder_of
from facealbedo.core.colour import linear_to_srgb
from facealbedo.core.files import FaceAlbedoError
from facealbedo.graphics.light import shade
from facealbedo.morphable.bfm import load_bfm, write_stand_in
from facealbedo.morphable.builtin import builtin_head
from facealbedo.morphable.model import on_device
from facealbedo.perception.find import find_face
from facealbedo.perception.landmarks import Landmarks
from facealbedo.rogue.deep3d import load_checkpoint, save_checkpoint
from facealbedo.rogue.geometry import refine, sight
from facealbedo.rogue.guidance import projected
from facealbedo.rogue.guided import observe, rogue_network
from facealbedo.rogue.network import PictureNetwork, deep3d_shading, from_deep3d, head_frame
from facealbedo.rogue.robustification import Recipe, RogueTask
from facealbedo.rogue.triplets import drawn_corruption, triplet

HEAD, PHOTO = builtin_head(), astronaut()
FOUND = find_face(PHOTO)


@pytest.fixture(scope="module")
def bfm_file(tmp_path_factory):
    return write_stand_in(tmp_path_factory.mktemp("bfm") / "BFM_model_front.mat")


@pytest.fixture(scope="module")
def batch():
    example = triplet(PHOTO, HEAD, drawn_corruption([], (0, 1, 0, 0, 0)), 64, np.random.default_rng(0))
    return torch.utils.data.default_collate([example | {"identity": torch.zeros(80), "known": 0}])


def test_deep3ds_files_give_deep3ds_landmarks(bfm_file, invoke, photo, tmp_path):
    torch.manual_seed(0)
    network = PictureNetwork([80, 64, 80, 3, 27, 3], "resnet18")
    for layer in network.final_layers:
        torch.nn.init.normal_(layer.bias, std=0.1)
    save_checkpoint(tmp_path / "epoch.pth", network)
    assert (
        invoke(
            "estimate", photo, "--bfm", bfm_file, "--checkpoint", tmp_path / "epoch.pth", "--out", tmp_path
        ).exit_code
        == 0
    )

    model, result = loadmat(bfm_file), loadmat(tmp_path / "astronaut/deep3d.mat")
    mean = model["meanshape"].reshape(-1, 3)
    shape = (
        mean - mean.mean(0) + (model["idBase"] @ result["id"][0] + model["exBase"] @ result["exp"][0]).reshape(-1, 3)
    )
    x, y, z = (Rotation.from_euler("xyz", result["angle"][0]).apply(shape) + result["trans"])[
        model["keypoints"][0] - 1
    ].T
    assert np.allclose(result["lm68"][0].T, [112 + 1015 * x / (10 - z), 223 - (112 + 1015 * y / (10 - z))], atol=0.01)
    assert np.abs(facealbedo.load(tmp_path / "astronaut").landmarks - FOUND.points68).mean() < 2


@given(st.integers(0, 99))
def test_deep3ds_light_shades_alike_in_ours(seed):
    raw = 0.08 * torch.randn(sum(HEAD.layout), generator=torch.Generator().manual_seed(seed))
    normals = torch.nn.functional.normalize(torch.tensor([[0, 0, 1.0], [1, 0, 1], [0, -1, 1], [-1, 1, 2]]))
    ours = shade(normals, HEAD.split(from_deep3d(raw, HEAD.layout)).light.view(9, 3))
    theirs = deep3d_shading(normals, HEAD.split(raw).light)
    assert (linear_to_srgb(0.3 * ours) - linear_to_srgb(torch.tensor(0.3)) * theirs).abs().mean() < 0.035


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_cannot_run_code(tmp_path):
    torch.save({"net_recon": Trap(tmp_path / "ran")}, tmp_path / "trap.pth")
    with pytest.raises(FaceAlbedoError, match="plain tensors"):
        load_checkpoint(tmp_path / "trap.pth", HEAD)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"not a mat file" * 20])
def test_a_bad_bfm_file_is_named(content, tmp_path):
    (tmp_path / "bfm.mat").write_bytes(content)
    with pytest.raises(FaceAlbedoError, match="is not Deep3DFaceRecon's"):
        load_bfm(tmp_path / "bfm.mat")


@given(st.floats(0.85, 1.2), st.floats(-1, 1), st.floats(-5, 5))
def test_the_answer_does_not_depend_on_the_frame(zoom, roll, shift):
    usual = head_frame(HEAD, FOUND)
    frames = usual, replace(usual.scaled(zoom), roll=roll, centre=(usual.centre[0] + shift, usual.centre[1]))
    points = projected(
        HEAD, HEAD.split(rogue_network()(torch.tensor(np.stack([observe(PHOTO, FOUND, each) for each in frames]))))
    )
    assert np.abs(frames[0].to_photo(points[0].numpy()) - frames[1].to_photo(points[1].numpy())).mean() < 0.6


def test_refining_ignores_hidden_landmarks():
    masked = PHOTO.copy()
    masked[120:182, 188:260] = (150, 200, 230)
    sighting = sight(HEAD, masked, Landmarks(FOUND.points + [0, 8, 0] * (FOUND.points[:, 1:2] > 135), 20))
    own, refined = (
        camera.project(HEAD.landmarks.on(HEAD.posed(face).vertices))
        for face, camera in (sighting.placed, refine(HEAD, sighting))
    )
    assert sighting.clear < 0.2 and (own - refined)[:, :2].abs().mean() < 0.4


@pytest.mark.parametrize(
    ("recipe", "changes"), [(Recipe(), False), (Recipe(target="copy"), True), (Recipe(target="masked copy"), False)]
)
def test_only_mofa_compares_with_the_occluder(batch, recipe, changes):
    task = RogueTask(rogue_network(), HEAD, replace(recipe, perceptual=0), torch.nn.Identity(), 0)
    repainted = batch["pictures"].clone()
    repainted[:, 1][batch["bare"] == 0] = 77
    before, after = (task(batch | {"pictures": pictures}, 0)["occluded"] for pictures in (batch["pictures"], repainted))
    assert bool(before != after) == changes


def test_the_papers_losses_train_the_papers_network_on_bfm_in_mixed_precision(batch, bfm_file):
    bfm = load_bfm(bfm_file)
    task = RogueTask(PictureNetwork(bfm.layout, "resnet18"), bfm, Recipe(perceptual=0), torch.nn.Identity(), 1e-4)
    with torch.autocast("cpu", torch.bfloat16):
        losses = task(batch, 0)
    sum(losses.values()).backward()
    assert [layer.out_features for layer in task.consistency.critics[0][::2]] == [124, 2] and losses["consistency"] < 0
    assert all(layer.weight.grad.isfinite().all() and layer.weight.grad.any() for layer in task.network.final_layers)


def test_a_head_moves_to_another_device_whole():
    moved = on_device(HEAD, torch.device("meta"))
    face = moved.split(torch.zeros(2, sum(HEAD.layout), device="meta"))
    assert moved.posed(face).normals.is_meta and moved.landmarks.on(moved.texture(face.texture)).is_meta


def test_each_row_of_table_4_frees_more_of_the_recogniser(data):
    encoders = [encoder_of(kind, data / "models/recogniser_mbf.onnx") for kind in ENCODERS[2:]]
    free = [sum(weight.numel() for weight in each.parameters() if weight.requires_grad) for each in encoders]
    assert free == sorted(set(free), reverse=True) and free[-1] == 0
