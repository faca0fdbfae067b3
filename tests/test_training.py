import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from facealbedo.core.files import FaceAlbedoError
from facealbedo.training import photos, store
from facealbedo.training.loop import Plan, Task, train

PROGRAM = Path(__file__).with_name("train_student.py")


def weights(path, prefix="task/"):
    return torch.cat([value.flatten() for name, value in sorted(load_file(path).items()) if name.startswith(prefix)])


@pytest.fixture(scope="module")
def unbroken(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken") / "run"
    subprocess.run([sys.executable, PROGRAM, toy / "fairface/train", folder], check=True)
    return folder


def test_a_killed_run_resumes_to_the_same_weights(toy, unbroken, tmp_path):
    for death, status in (["step", "2"], 9), (["save", "3"], 9), ([], 0):
        assert (
            subprocess.run([sys.executable, PROGRAM, toy / "fairface/train", tmp_path / "run", *death]).returncode
            == status
        )
    assert weights(tmp_path / "run/checkpoint.safetensors", "").equal(weights(unbroken / "checkpoint.safetensors", ""))


def test_two_processes_match_one(toy, two_processes, tmp_path):
    subprocess.run([sys.executable, PROGRAM, toy / "fairface/train", tmp_path / "alone", "unaltered"], check=True)
    subprocess.run(
        [*two_processes, PROGRAM, toy / "fairface/train", tmp_path / "run", "unaltered"],
        check=True,
        env=os.environ | {"ACCELERATE_USE_CPU": "true"},
    )
    one, two = (weights(tmp_path / name / "checkpoint.safetensors") for name in ("alone", "run"))
    assert len(list((tmp_path / "run/curves").iterdir())) == 1
    assert (
        0 < (one - two).norm() < 0.02 * (one - weights(tmp_path / "alone-start", "")).norm()
    )  # sums round differently


def test_curves_and_pictures_reach_tensorboard(unbroken):
    events = EventAccumulator(str(unbroken / "curves")).Reload()
    assert len(events.Scalars("angle")) == 8 and events.Images("samples")


class Duel(Task):
    def __init__(self, poison=None):
        super().__init__()
        self.first, self.second, self.poison = (
            torch.nn.Parameter(torch.ones(1)),
            torch.nn.Parameter(torch.zeros(1)),
            poison,
        )

    def optimisers(self):
        return [torch.optim.Adam([self.first], 0.1), torch.optim.Adam([self.second], 0.1)]

    def forward(self, batch, phase):
        if phase == 0:
            return {"lead": (self.first - 2).square().mean()}
        return {"follow": (self.second - self.first).square().mean(), "extra": self.second.sum() * (self.poison or 0)}


def nothing(rng):
    return {"x": 0}


def test_each_phase_moves_only_its_own_weights(tmp_path):
    train(task := Duel(), nothing, Plan(150, 1), tmp_path)
    assert (task.first.item(), task.second.item()) == pytest.approx((2, 2), abs=0.02)


def test_a_loss_that_is_not_finite_is_named(tmp_path):
    with pytest.raises(FaceAlbedoError, match="step 0: 'extra' is nan"):
        train(task := Duel(np.nan), nothing, Plan(3, 1), tmp_path)
    assert task.second == 0


def test_a_checkpoint_refuses_another_plan(tmp_path):
    train(Duel(), nothing, Plan(2, 1), tmp_path)
    with pytest.raises(FaceAlbedoError, match="other seed"):
        train(Duel(), nothing, Plan(2, 1, seed=1), tmp_path)


def test_a_run_that_is_out_of_time_ends_early_and_stays_ended(tmp_path):
    plan = Plan(10**6, 1, seconds=0.3, warm_up=0)
    history = train(Duel(), nothing, plan, tmp_path)
    assert history.step < plan.steps and plan.rate(history.step, history.seconds) == 0
    assert history.curve[-1]["step"] == history.step and train(Duel(), nothing, plan, tmp_path) == history


def test_photos_are_prepared_once_and_bad_ones_counted(toy, tmp_path, monkeypatch):
    folder = shutil.copytree(toy / "fairface/train", tmp_path / "nested/00000").parent
    (folder / "0.jpg").touch()
    monkeypatch.setattr(store, "SHARD_ITEMS", 2)
    first = photos.PhotoSet(folder, 64)
    monkeypatch.setattr(photos, "describe", None)
    second = photos.PhotoSet(folder, 64)
    assert len(second) == 6 and second.skipped == {"the file is empty": 1} and second[5] == first[5]
    assert (second.derived("cheek", lambda records: records["cheek"])[5] == first[5]["cheek"]).all()
