import csv

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.color import deltaE_ciede2000
from skimage.data import astronaut

import facealbedo
from facealbedo.albedo.maps import read_maps, toy_maps
from facealbedo.albedo.projection import project, retone, sample_maps
from facealbedo.app.samples import write_samples
from facealbedo.core.colour import SKIN_TYPES, decode, ita, linear_to_lab, skin_type
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import read_photo
from facealbedo.graphics.atlas import atlas
from facealbedo.id2albedo.generator import albedo_generator
from facealbedo.id2albedo.generator_training import GeneratorTask, MapExamples, MapSet, start_generator
from facealbedo.morphable.builtin import builtin_head, cheek_colour
from facealbedo.training.loop import Plan, train

HEAD = builtin_head()


def region(name, size=1024):
    return atlas(HEAD.mean, size)(HEAD.masks[name]) > 0.9


def angle_of(albedo):
    return float(ita(linear_to_lab(cheek_colour(HEAD, albedo))))


@pytest.fixture(scope="module")
def maps():
    return list(sample_maps(12))


@pytest.fixture(scope="module")
def tones():
    return albedo_generator().palette(torch.randn(1000, 3, generator=torch.Generator().manual_seed(0))).numpy()


def test_every_type_is_drawn(tones):
    types = [skin_type(angle) for angle in ita(tones)]
    assert min(map(types.count, SKIN_TYPES)) >= 80


def test_drawn_tones_are_measured_ones(tones, data):
    issa = np.load(data / "issa.npz")
    measured = issa["lab"][issa["site"] == 2]
    assert (
        np.mean([deltaE_ciede2000(np.broadcast_to(tone, measured.shape), measured).min() <= 3 for tone in tones])
        >= 0.95
    )


def test_samples_have_brows_lips_and_grain_and_no_seam(maps):
    for albedo in maps:
        lab = linear_to_lab(decode(albedo[::2, ::2]))
        cheeks, lips, brows = (lab[region(name, 512)] for name in ("cheeks", "lips", "brows"))
        assert np.quantile(brows[:, 0], 0.2) < cheeks[:, 0].mean() - 1.5 and lips[:, 1].mean() > 4
        assert np.abs(np.diff(albedo[..., 1].astype(int), append=0))[region("cheeks")].mean() > 0.5
        assert np.abs(albedo[:900, 0].astype(int) - albedo[:900, -1]).max() <= 1
        assert np.abs(albedo[:900, 0].astype(int) - albedo[:900, 20]).max() <= 3


def test_the_unseen_half_is_completed_from_the_seen(maps):
    generator, left, errors = albedo_generator(), np.indices((128, 128))[1] < 60, []
    for albedo in maps:
        tone = cheek_colour(HEAD, albedo)
        whole, half, none = (
            generator.sketch(*project(decode(albedo), trust * np.float32(1), tone, generator))
            for trust in (left | True, left, left & False)
        )
        errors.append([(guess - whole)[..., 68:].abs().mean() for guess in (half, none)])
    assert np.divide(*np.mean(errors, 0)) < 0.8


@settings(max_examples=6)
@given(st.floats(-60, 65))
def test_retoning_hits_the_angle_and_spares_the_eyes(maps, angle):
    edited = retone(maps[0], angle)
    assert angle_of(edited) == pytest.approx(angle, abs=0.7)
    assert (edited == maps[0])[region("eyes")].all()


def test_a_covered_mouth_is_filled_with_skin_and_lips(face):
    photo = astronaut()
    photo[128:175, 190:258] = (70, 130, 220)
    lab = linear_to_lab(decode(facealbedo.estimate(photo).albedo))
    assert (lab[region("skin"), 2] < 0).mean() < 1e-3
    assert lab[region("lips"), 1].mean() > lab[region("cheeks"), 1].mean() + 2


def test_the_sample_command(command, maps, tmp_path):
    assert command("sample", "-n", 2, "--seed", 0, "--out", tmp_path).returncode == 0
    write_samples(tmp_path, 1, seed=7)
    rows = list(csv.DictReader((tmp_path / "samples.csv").read_text().splitlines()))
    assert len(rows) == 3 and np.abs(read_photo(tmp_path / rows[1]["file"]) - maps[1].astype(int)).max() <= 1
    for row in rows:
        assert float(row["ita"]) == pytest.approx(angle_of(read_photo(tmp_path / row["file"])), abs=0.01)
        assert row["type"] == skin_type(float(row["ita"]))


@pytest.mark.parametrize("name", ["samples.csv", "seed0-00000.png"])
def test_sampling_never_replaces_other_files(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(FaceAlbedoError, match="another folder"):
        write_samples(tmp_path, 1, seed=0)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_too_few_maps_are_refused(tmp_path):
    with pytest.raises(FaceAlbedoError, match="0 albedo maps"):
        read_maps(tmp_path)


@pytest.mark.parametrize(
    ("critic", "stage", "moved"), [("subspace", "fine", "enlarger"), ("plain-ada", "coarse", "refiner")]
)
def test_a_stage_trains_only_its_own_network(critic, stage, moved, tmp_path):
    examples = MapExamples(MapSet(toy_maps()), stage)
    task = GeneratorTask(start_generator(examples.maps), examples, critic, 1e-3, 0.01)
    before = {name: value.clone() for name, value in task.state_dict().items()}
    train(task, examples, Plan(8, 2), tmp_path)
    changed = {name for name, value in task.state_dict().items() if not value.equal(before[name])}
    assert {name.split(".")[1] for name in changed if name.startswith("generator.")} == {moved}
    assert any(name.startswith("discriminator.") for name in changed) and not any(
        "backbone" in name for name in changed
    )
    assert sum(weight.numel() for weight in task.discriminator.parameters() if weight.requires_grad) <= 10.3e6


def test_the_tone_has_a_gradient_at_the_middle_latent():
    latent = torch.zeros(1, 3, requires_grad=True)
    albedo_generator().palette(latent)[0, 0].backward()
    assert latent.grad[0, 0] > 1
