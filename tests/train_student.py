"""Trains a tone network for a few steps, as a program that tests can kill or launch twice."""

import os
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from facealbedo.graphics.light import make_light
from facealbedo.skin.layers import layer_store
from facealbedo.skin.network import ToneNetwork
from facealbedo.skin.training import ToneTask, Twins
from facealbedo.training.loop import Plan, train


class UnalteredTask(ToneTask):
    """Each process draws its own changes on its device. Without any, several processes must match one."""

    def prepare(self, batch):
        guess, lab, sureness = batch["labels"].split(3, 1)
        crops = self.store.gather(batch["records"].flatten())["crop"].unflatten(0, (-1, 2))
        twins = {"pictures": crops[:, :, ::2, ::2] / 255, "lab": lab[:, None].expand(-1, 2, -1), "guess": guess}
        return twins | {
            "sureness": sureness[:, 0],
            "hidden": 0 * batch["labels"][:, :2],
            "same_picture": sureness[:, 0],
            "description": self.descriptions[batch["records"][:, 0]],
        }


store = layer_store(Path(sys.argv[1]))
folder = Path(sys.argv[2])
mode, *count = sys.argv[3:] or ["unbroken"]
torch.set_num_threads(1)
torch.manual_seed(0)
kind = UnalteredTask if mode == "unaltered" else ToneTask
task = kind(ToneNetwork(), store, make_light()[None], torch.eye(len(store)), 1e-4)
safetensors.torch.save_file({name: value.contiguous() for name, value in task.state_dict().items()}, f"{folder}-start")

if count:
    # Die without any clean-up at the given call: in the middle of a step, or with a checkpoint half written.
    owner, name = {"step": (torch.optim.Adam, "step"), "save": (Path, "replace")}[mode]
    original, calls = getattr(owner, name), iter(range(int(count[0]), -1, -1))
    setattr(owner, name, lambda *arguments, **options: original(*arguments, **options) if next(calls) else os._exit(9))

lab = np.linspace([70, 9, 11], [33, 10, 12], len(store))
twins = Twins(lab, lab, np.ones(len(store)), np.arange(len(store)), np.ones(len(store)))
train(task, twins, Plan(steps=8, batch=2, precision="no"), folder, save_every=0)
