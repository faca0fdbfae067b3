"""Trains a tone network for a few steps, as a program that tests can kill or launch twice."""

import os
import sys
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from facealbedo.albedo.tone import ToneNetwork
from facealbedo.albedo.tone_training import Source, ToneExamples, ToneTask
from facealbedo.training.loop import Plan, train
from facealbedo.training.photos import PhotoSet

photos, folder, death = PhotoSet(sys.argv[1], 160), Path(sys.argv[2]), sys.argv[3:]
torch.set_num_threads(1)
torch.manual_seed(0)
task = ToneTask(ToneNetwork(), 1e-4)
safetensors.torch.save_file({name: value.contiguous() for name, value in task.state_dict().items()}, f"{folder}-start")

if death:
    # Die without any clean-up at the given call: in the middle of a step, or with a checkpoint half written.
    owner, name = {"step": (torch.optim.Adam, "step"), "save": (Path, "replace")}[death[0]]
    original, calls = getattr(owner, name), iter(range(int(death[1]), -1, -1))
    setattr(owner, name, lambda *arguments, **options: original(*arguments, **options) if next(calls) else os._exit(9))

lab = np.linspace([70, 9, 11], [33, 10, 12], len(photos))
examples = ToneExamples([Source(photos, lab, lab, np.arange(len(photos)), np.full(len(photos), 1 / len(photos)))], 0.3)
train(task, examples, Plan(steps=8, batch=2, precision="no"), folder, save_every=0)
