import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image
from skimage.data import astronaut
from typer.testing import CliRunner

import facealbedo
from facealbedo.cli import app
from facealbedo.core.assets import assets_folder
from facealbedo.core.colour import decode
from facealbedo.evaluation.toy import toy_benchmark_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the user's downloads, but leave nothing else in their cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FACEALBEDO_ASSETS", str(assets_folder()))
        patch.setenv("FACEALBEDO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    """Each process starts from another seed, so a test that passes once could fail the next time."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("FACEALBEDO_DATA"):
        pytest.skip("needs FACEALBEDO_DATA")
    return Path(os.environ["FACEALBEDO_DATA"])


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    return toy_benchmark_data(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="session")
def face():
    return facealbedo.estimate(astronaut())


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(astronaut()).save(tmp_path / "astronaut.jpg", quality=95)
    return tmp_path / "astronaut.jpg"


@pytest.fixture(scope="session")
def invoke():
    """Like `command`, in this process, which saves loading everything again."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture(scope="session")
def as_hdr():
    """sRGB pixels as a BT.2020 signal in 0..1, by the formulas of ITU-R BT.2100, with white at 203 cd/m2."""

    def signal(pixels, transfer):
        nits = 203 * decode(pixels) @ [[0.6274, 0.0691, 0.0164], [0.3293, 0.9195, 0.0880], [0.0433, 0.0114, 0.8956]]
        if transfer == 16:
            power = (nits / 10_000) ** 0.1593017578125
            return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
        scene = nits / 1000 / (nits / 1000 @ [0.2627, 0.678, 0.0593]).clip(1e-9)[..., None] ** (0.2 / 1.2)
        upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)

    return signal


@pytest.fixture
def two_processes():
    """The start of a command that runs a program twice over, under accelerate."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [Path(sys.executable).with_name("accelerate"), "launch", "--multi_gpu", "--num_processes=2"]
    return [*launch, f"--main_process_port={port}"]


@pytest.fixture(scope="session")
def validate():
    def run(path):
        if not (shutil.which("node") and os.environ.get("NODE_PATH")):
            pytest.skip("needs Node.js, and npm's gltf-validator on NODE_PATH")
        script = """require("gltf-validator").validateBytes(new Uint8Array(fs.readFileSync(process.argv[1])))
            .then(report => console.log(JSON.stringify(report.issues)))"""
        issues = json.loads(subprocess.check_output(["node", "-e", script, path]))
        assert (issues["numErrors"], issues["numWarnings"]) == (0, 0), issues["messages"][:3]

    return run


@pytest.fixture(scope="session")
def command():
    def run(*arguments, **options):
        program = Path(sys.executable).with_name("facealbedo")
        return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)

    return run
