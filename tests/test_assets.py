import hashlib
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from facealbedo.core import assets
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.weights import read_weights

WHEEL = "toy-1.0-py3-none-any.whl"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A local package index and hub, and a registry that points at them."""
    site = tmp_path / "site"
    (site / "simple/toy").mkdir(parents=True)
    with zipfile.ZipFile(site / "simple/toy" / WHEEL, "w") as wheel:
        wheel.writestr("toy/net.bin", b"weights")
    (site / "hub.bin").write_bytes(b"weights")
    checksum = hashlib.sha256(b"weights").hexdigest()
    registry = {
        "wheel": assets.Asset("net.bin", "MIT", checksum, WHEEL, "toy/net.bin"),
        "hub": assets.Asset("hub.bin", "MIT", checksum, "hub.bin"),
    }
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(assets, "ASSETS", registry)
        monkeypatch.setenv("PIP_INDEX_URL", f"http://user:secret@127.0.0.1:{server.server_port}/simple")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("FACEALBEDO_ASSETS", str(tmp_path / "assets"))
        yield site
        server.shutdown()


@pytest.mark.parametrize("name", ["wheel", "hub"])
def test_downloads_once_then_works_offline(served, name):
    assert assets.asset_path(name).read_bytes() == b"weights"
    served.rename(served.with_name("gone"))
    assert assets.asset_path(name).read_bytes() == b"weights"


def test_a_damaged_cache_is_fetched_again(served):
    assets.asset_path("wheel").write_bytes(b"rot")
    assert assets.asset_path("wheel").read_bytes() == b"weights"


@pytest.mark.parametrize(("name", "file"), [("wheel", f"simple/toy/{WHEEL}"), ("hub", "hub.bin")])
def test_a_corrupt_download_is_not_kept(served, name, file):
    (served / file).write_bytes(b"tampered")
    with pytest.raises(FaceAlbedoError, match=r"corrupt.*FACEALBEDO_ASSETS"):
        assets.asset_path(name)
    assert not list(assets.assets_folder().glob("*"))


def test_a_failed_download_says_what_to_do_and_keeps_the_password(served):
    served.rename(served.with_name("gone"))
    with pytest.raises(FaceAlbedoError, match="facealbedo assets") as caught:
        assets.asset_path("wheel")
    assert "secret" not in str(caught.value)


def test_damaged_weights_are_named(tmp_path):
    (tmp_path / "net.safetensors").write_bytes(b"junk")
    with pytest.raises(FaceAlbedoError, match=r"net\.safetensors is missing or damaged"):
        read_weights(tmp_path / "net.safetensors")
