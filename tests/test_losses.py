"""Each loss of both papers, as its training step weighs it, is least at the truth and falls when it is followed."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage.data import astronaut
from torch import nn

from facealbedo.albedo.maps import toy_maps
from facealbedo.evaluation.perceptual import lpips_network
from facealbedo.evaluation.toy import write_toy_recogniser
from facealbedo.graphics.light import make_light
from facealbedo.id2albedo import training as id2albedo
from facealbedo.id2albedo.additions import OurID2AlbedoTask, in_soft_light
from facealbedo.id2albedo.generator import LATENT, albedo_generator
from facealbedo.id2albedo.generator_training import GeneratorTask, MapExamples, MapSet, pictures_of, start_generator
from facealbedo.id2albedo.network import ID2Albedo
from facealbedo.morphable.builtin import STUDIO, builtin_head
from facealbedo.morphable.simplify import simplified_face
from facealbedo.perception.identity import ArcFace
from facealbedo.perception.resnet import ResNet18
from facealbedo.rogue.baselines import VARIANTS
from facealbedo.rogue.guidance import draw, landmark_loss, projected
from facealbedo.rogue.robustification import Setup
from facealbedo.rogue.tight import TightNetwork
from facealbedo.training.augment import sparse
from facealbedo.training.labelled import labelled_face

HEAD, SIZE = builtin_head(), 48


@pytest.fixture(scope="module")
def recogniser(tmp_path_factory):
    return ArcFace(write_toy_recogniser(tmp_path_factory.mktemp("toy") / "toy.onnx"))


def descend(loss, weights, rate, steps=4):
    optimiser = torch.optim.Adam(weights, rate)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


def check(loss, truth, spread):
    "`loss` of a tensor is higher on either side of the truth, and a few steps take it a good part of the way back."
    offset = spread * torch.randn(truth.shape, generator=torch.Generator().manual_seed(0))
    least, start = loss(truth), loss(guess := (truth + offset).requires_grad_()).detach()
    assert least < start and least < loss(truth - offset)
    relative = torch.zeros_like(truth, requires_grad=True)
    descend(lambda: loss(guess + relative * spread), [relative], 0.1)
    assert loss(guess + relative * spread) - least < 0.9 * (start - least)


def rogue_task(variant, recogniser):
    torch.manual_seed(0)
    task, weights = VARIANTS[variant]
    network = TightNetwork(HEAD, ResNet18(stages=1))
    return task(network, Setup([], None, None, recogniser, SIZE), weights)


def true_triplet(model, amount=1.0):
    "Coefficients (1, 3, total), and a batch whose clean copy is their render and whose others are spoilt."
    torch.manual_seed(1)
    rest = HEAD.split(torch.zeros(1, sum(HEAD.layout)))
    identity, texture = 0.5 * amount * torch.randn(2, 1, 80)
    pose = {"light": STUDIO.view(1, 27), "translation": torch.tensor([[0, 0, -1.0]])}
    face = replace(rest, identity=identity, texture=texture, **pose)
    clean, _ = draw(model, face, SIZE)
    added = torch.zeros(1, SIZE, SIZE)
    added[:, SIZE // 2 :] = 1
    pictures = torch.stack([clean, clean.lerp(torch.tensor([0, 1.0, 0]), added[..., None]), torch.rand_like(clean)], 1)
    masks = {"inside": torch.ones_like(added), "clear": torch.ones_like(added), "added": added}
    labels = {"points": projected(HEAD, face), "identity": identity, "known": torch.ones(1)}
    return face.flat()[:, None].repeat(1, 3, 1), {"pictures": pictures, **masks, **labels}


SPREADS = torch.tensor([0.5, 0.03, 0.5, 0.03, 0.1, 0.002]).repeat_interleave(torch.tensor(HEAD.layout))


@pytest.mark.parametrize(
    ("variant", "name"),
    [("rogue", name) for name in ("landmarks", "photometric", "perceptual", "regular", "occluded", "noisy")]
    + [("l2", "consistency")]
    + [("ours", name) for name in ("dense", "shape", "tint", "taught")],
)
def test_rogues_losses(variant, name, recogniser):
    task = rogue_task(variant, recogniser)
    truth, batch = true_triplet(simplified_face(HEAD) if name in ("occluded", "noisy") else HEAD, name != "regular")
    check(
        lambda flat: task.losses(torch.ones(1, 3, task.network.backbone.features), flat, batch)[name].mean(),
        truth,
        SPREADS,
    )


def test_the_distilled_feature_is_drawn_to_the_recognisers(recogniser):
    task, (truth, batch) = rogue_task("ours", recogniser), true_triplet(HEAD)
    task.to_feature = nn.Identity()
    features = task.photo_features(batch, 0)[:, None]
    check(lambda guess: task.losses(guess, truth, batch)["distilled"].mean(), features, 0.03)


def test_the_votes_are_drawn_to_the_landmarks(recogniser):
    task, (truth, batch) = rogue_task("ours", recogniser), true_triplet(HEAD)
    backbone = task.network.backbone
    features = torch.zeros(1, 3, backbone.features)
    features[..., -136:] = 30 * (sparse(batch["points"]) - backbone.usual).flatten(1)
    check(lambda guess: task.losses(guess, truth, batch)["votes"].mean(), features, 0.3)


def test_the_discriminators_learn_a_shift_and_the_network_is_pushed_to_undo_it(recogniser):
    task, (truth, batch) = rogue_task("C", recogniser), true_triplet(HEAD)
    shift = torch.tensor([0, 0.5, 0.5])[:, None] * SPREADS
    task._answers = truth + shift
    untrained = task(batch, 1)["critics"]
    descend(lambda: task(batch, 1)["critics"], task.critics.parameters(), 3e-3, 10)
    assert task(batch, 1)["critics"] < 0.7 * untrained

    def consistency(amount):
        return task.robustification(truth + amount * shift, batch)["consistency"]

    amount = torch.ones(1, requires_grad=True)
    descend(lambda: consistency(amount), [amount], 0.1)
    assert consistency(0) < consistency(amount) < consistency(1) and amount < 1


def test_a_negative_expression_is_not_rewarded(recogniser):
    task, (truth, batch) = rogue_task("guidance", recogniser), true_triplet(HEAD)
    below = truth[:, 0].clone()
    HEAD.split(below).expression[:] = -0.1
    assert task.guidance(below, batch)["regular"] > task.guidance(truth[:, 0], batch)["regular"]


def test_the_nose_and_inner_lips_count_twenty_times():
    nose_tip, chin = torch.zeros(2, 1, 468, 2)
    nose_tip[:, 4] = chin[:, 152] = 0.01
    assert landmark_loss(nose_tip, 0 * chin) == pytest.approx(20 * landmark_loss(chin, 0 * chin).item())


@pytest.mark.parametrize(("variant", "notices"), [("rogue", False), ("mofa", True), ("r-net", False)])
def test_only_mofa_compares_with_the_occluder(variant, notices, recogniser):
    task, (truth, batch) = rogue_task(variant, recogniser), true_triplet(HEAD)
    assert bool(task.pixel_loss(*draw(HEAD, HEAD.split(truth[:, 1]), SIZE), batch, 1) > 0.1) == notices


def test_pixels_outside_the_photo_do_not_count(recogniser):
    task, (truth, batch) = rogue_task("guidance", recogniser), true_triplet(HEAD)
    batch["inside"][:, :, : SIZE // 2] = batch["pictures"][:, :, :, : SIZE // 2] = 0
    assert task.guidance(truth[:, 0], batch)["photometric"] < 0.005


class Brightness(nn.Module):
    "Stands in for CLIP: one attribute with three prompts, of which the middle one suits a given picture best."

    sizes = (3,)

    def __init__(self, picture):
        super().__init__()
        self.levels = picture.mean() * torch.tensor([0.7, 1, 1.3])

    def forward(self, pictures):
        return (-2000 * (pictures.mean((1, 2, 3))[:, None] - self.levels).square()).softmax(1)

    def embed(self, pictures):
        return pictures

    similarities = forward


@pytest.fixture(scope="module")
def geometry():
    record = labelled_face(astronaut(), 96)
    return id2albedo.frozen_geometry(
        {name: torch.tensor(record[name].copy())[None] for name in record.dtype.names}, SIZE
    )


@pytest.mark.parametrize(
    ("kind", "name"),
    [(id2albedo.ID2AlbedoTask, name) for name in ("photometric", "identity", "perceptual", "semantic")]
    + [(OurID2AlbedoTask, name) for name in ("semantic", "prior")],
)
def test_id2albedos_losses(kind, name, geometry, recogniser):
    generator, truth = albedo_generator(), torch.zeros(1, LATENT)

    def drawn(latent):
        torch.manual_seed(0)  # the generator's noise
        return id2albedo.rendered(geometry, id2albedo.maps_of(generator, latent), make_light()[None])

    setup = id2albedo.Setup(None, None, generator, recogniser, lpips_network(), None, SIZE, SIZE, False)
    task = kind(ID2Albedo(recogniser, ResNet18(stages=1)), setup, None)
    batch = geometry | {"photos": drawn(truth), "labels": torch.tensor([[0, 1.0, 0]])}
    shown = in_soft_light(batch, generator, truth) if kind is OurID2AlbedoTask else batch["photos"]
    task.setup = replace(setup, cues=Brightness(shown))
    check(lambda latent: task.losses(batch, latent, drawn(latent))[name].mean(), truth, 0.5)


def test_the_discriminator_learns_to_prefer_real_maps_and_the_generator_to_please_it():
    torch.manual_seed(0)
    examples = MapExamples(MapSet(toy_maps()), "coarse")
    task = GeneratorTask(start_generator(examples.maps), examples, "subspace", 1e-3, 0)
    batch = examples.some(2, np.random.default_rng(0))
    task.generator.mean += 0.2 * torch.randn_like(task.generator.mean)  # so that its maps are plainly not real

    def realness(detail):
        features = task.discriminator.features(pictures_of(detail, batch["tone"]))
        return sum(logits.mean().item() for logits in task.discriminator(features))

    def losses(phase, *names):
        found = task(batch, phase)
        return sum(found[name] for name in names)

    at_the_sketch = losses(0, "anchor")
    before = losses(1, "real", "fake")
    descend(lambda: losses(1, "real", "fake"), task.discriminator.heads.parameters(), 1e-3)
    assert losses(1, "real", "fake") < before and realness(batch["real"]) > 1 + (fake := realness(task.draw(batch)[0]))
    before = losses(0, "fooling")
    descend(lambda: losses(0, "fooling"), task.generator.refiner.parameters(), 3e-3)
    assert losses(0, "fooling") < before and realness(task.draw(batch)[0]) > fake
    assert (strayed := losses(0, "anchor")) > at_the_sketch
    descend(lambda: losses(0, "anchor"), task.generator.refiner.parameters(), 1e-3)
    assert losses(0, "anchor") < strayed
