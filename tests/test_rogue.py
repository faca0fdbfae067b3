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
from facealbedo.core.colour import linear_to_srgb
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import find_photos
from facealbedo.graphics.light import shade
from facealbedo.id2albedo.network import ENCODERS, encoder_of
from facealbedo.morphable.bfm import load_bfm, write_stand_in
from facealbedo.morphable.builtin import builtin_head
from facealbedo.morphable.model import on_device
from facealbedo.perception.find import find_face
from facealbedo.perception.identity import ArcFace
from facealbedo.perception.landmarks import Landmarks
from facealbedo.rogue.deep3d import deep3d_network, load_checkpoint, save_checkpoint
from facealbedo.rogue.geometry import refine, sight
from facealbedo.rogue.guidance import projected
from facealbedo.rogue.guided import observe, rogue_network
from facealbedo.rogue.network import deep3d_shading, from_deep3d, head_frame
from facealbedo.rogue.robustification import RogueTask, Setup, Weights
from facealbedo.rogue.setup import training_sets
from facealbedo.rogue.triplets import chosen_faces, triplets
from facealbedo.training.augment import sparse

HEAD, PHOTO = builtin_head(), astronaut()
FOUND = find_face(PHOTO)


@pytest.fixture(scope="module")
def bfm_file(tmp_path_factory):
    return write_stand_in(tmp_path_factory.mktemp("bfm") / "BFM_model_front.mat")


def test_deep3ds_files_give_deep3ds_landmarks(bfm_file, invoke, photo, tmp_path):
    torch.manual_seed(0)
    network = deep3d_network(load_bfm(bfm_file), "resnet18")
    torch.nn.init.normal_(network.last.bias, std=0.1)
    network.last.bias.data /= network.gains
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


def test_a_checkpoint_keeps_its_answers_and_has_deep3ds_layers(tmp_path):
    torch.manual_seed(0)
    network, pictures = deep3d_network(HEAD, "resnet18").eval(), torch.rand(2, 64, 64, 3)
    torch.nn.init.normal_(network.last.weight, std=0.1)
    network.set_prior(torch.randn(80), torch.randn(80, 80) / 9)
    save_checkpoint(tmp_path / "epoch.pth", network)
    state = torch.load(tmp_path / "epoch.pth")["net_recon"]
    assert [len(state[f"final_layers.{k}.weight"]) for k in range(7)] == [80, 52, 80, 3, 27, 2, 1]
    assert "backbone.conv1.weight" in state
    assert torch.allclose(load_checkpoint(tmp_path / "epoch.pth", HEAD)(pictures), network(pictures), atol=1e-4)


def test_triplets_are_fresh_and_their_landmarks_follow_the_picture(toy):
    sets = training_sets(HEAD, find_photos(toy / "fairface/train")[:3], 1, 0, toy, 208)
    network = deep3d_network(HEAD, "resnet18")
    torch.manual_seed(0)
    batch = triplets(chosen_faces(sets.sources, torch.zeros(4), 80), sets.occluders, network)
    assert len({float(added.sum()) for added in batch["added"]}) == 4
    for picture, points in zip((255 * batch["pictures"][:, 0]).byte().numpy(), sparse(batch["points"]).numpy()):
        assert np.linalg.norm(find_face(picture).points68 - 224 * points, axis=1).mean() < 4


def test_the_papers_losses_train_the_papers_network_on_bfm_in_mixed_precision(toy, bfm_file):
    bfm = load_bfm(bfm_file)
    sets = training_sets(bfm, find_photos(toy / "fairface/train")[:3], 1, 0, toy, 208)
    setup = Setup(sets.sources, sets.occluders, sets.held_out, ArcFace(toy / "models/recogniser_mbf.onnx"), 64)
    task = RogueTask(deep3d_network(bfm, "resnet18"), setup, Weights())
    batch = task.prepare({"ticket": torch.zeros(1)})
    with torch.autocast("cpu", torch.bfloat16):
        losses = task(batch, 0)
    sum(losses.values()).backward()
    assert [layer.out_features for layer in task.critics.critics[0][::2]] == [124, 2] and losses["consistency"] < 0
    assert all(part.isfinite().all() and part.any() for part in task.network.last.weight.grad.split(bfm.layout))


def test_a_head_moves_to_another_device_whole():
    moved = on_device(HEAD, torch.device("meta"))
    face = moved.split(torch.zeros(2, sum(HEAD.layout), device="meta"))
    assert moved.posed(face).normals.is_meta and moved.landmarks.on(moved.texture(face.texture)).is_meta


def test_each_row_of_table_4_frees_more_of_the_recogniser(data):
    encoders = [encoder_of(kind, data / "models/recogniser_mbf.onnx") for kind in ENCODERS[2:]]
    free = [sum(weight.numel() for weight in each.parameters() if weight.requires_grad) for each in encoders]
    assert free == sorted(set(free), reverse=True) and free[-1] == 0
