"""The widgets in JupyterLab, and the GLB in three.js and Blender. Screenshots go to pytest's temporary folder."""

import functools
import io
import os
import secrets
import shutil
import socket
import subprocess
import sys
import threading
import time
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from facealbedo.training.experiment import CHECKOUT

QUIET = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 1100, "height": 1100}
        )


@pytest.fixture
def lab(tmp_path):
    shutil.copy(next((CHECKOUT / "nbs").glob("*playground.ipynb")), tmp_path / "playground.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port, token = probe.getsockname()[1], secrets.token_hex()
    (settings := tmp_path / "settings/@jupyterlab/notebook-extension").mkdir(parents=True)
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--LabApp.news_url=None",
        "--expose-app-in-browser",
    ]
    options.append("--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")
    private = {
        "JUPYTER_TOKEN": token,
        "JUPYTERLAB_SETTINGS_DIR": str(tmp_path / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(tmp_path / "spaces"),
    }
    server = subprocess.Popen(
        [Path(sys.executable).with_name("jupyter-lab"), *options], cwd=tmp_path, env=os.environ | private
    )
    while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
        time.sleep(0.2)
    yield f"http://127.0.0.1:{port}/lab/tree/playground.ipynb?token={token}"
    server.terminate()
    server.wait()


def drag(page, widget):
    "Drag each slider, and wait for the picture's bytes to change before letting go."
    picture = widget.locator("img.widget-image")
    content = "async image => [...new Uint8Array(await (await fetch(image.src)).arrayBuffer())].join()"
    for handle in widget.locator(".noUi-handle").all():
        before, source = picture.evaluate(content), picture.get_attribute("src")
        handle.hover()
        page.mouse.down()
        box = handle.bounding_box()
        page.mouse.move(box["x"] + 35, box["y"])
        expect(picture).not_to_have_attribute("src", source, timeout=20_000)
        page.mouse.up()
        assert picture.evaluate(content) != before


def test_every_widget_responds_in_jupyterlab(page, lab, photo, tmp_path):
    page.goto(lab)
    page.get_by_text("| Idle").wait_for(timeout=120_000)
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    page.locator(".widget-upload").wait_for(timeout=240_000)
    with page.expect_file_chooser() as chooser:
        page.locator(".widget-upload").click()
    chooser.value.set_files(photo)
    widgets = page.locator(".widget-vbox:has(> img.widget-image)")
    expect(widgets).to_have_count(7, timeout=60_000)
    for widget in widgets.all():
        drag(page, widget)
    with page.expect_download() as download:
        page.get_by_text("Download the albedo").click()
    assert "head.glb" in zipfile.ZipFile(download.value.path()).namelist()
    page.screenshot(path=tmp_path / "lab.png")


def check_expression(rest, gape):
    "Two 400 px views of the head on black: textured like skin, and changed only below the eyes by opening the jaw."
    rest, gape = (np.asarray(Image.open(each).convert("RGB"), int) for each in (rest, gape))
    red, green, blue = rest[215:235, 150:170].mean((0, 1))
    changed = np.abs(rest - gape).sum(2) > 40
    assert red > green > blue > 40 and rest[165:195, 140:260].std((0, 1)).min() > 10
    assert changed[230:].mean() > 0.02 and changed[:150].mean() < 0.001


VIEWER = """<script type="importmap">{"imports": {"three": "./three/build/three.module.js"}}</script>
<script type="module">
import * as THREE from "three";
import { GLTFLoader } from "./three/examples/jsm/loaders/GLTFLoader.js";
const renderer = new THREE.WebGLRenderer({ preserveDrawingBuffer: true }), camera = new THREE.PerspectiveCamera(18.2, 1, 0.1, 5);
const { scene } = await new GLTFLoader().loadAsync("head.glb");
const lamp = new THREE.DirectionalLight("white", 1.8);
renderer.setSize(400, 400); camera.position.z = 1; lamp.position.set(0.4, 0.5, 1);
scene.add(lamp, new THREE.AmbientLight("white", 1.5));
document.body.append(renderer.domElement);
window.open_jaw = amount => {
    scene.traverse(part => {
        if (part.morphTargetDictionary) part.morphTargetInfluences[part.morphTargetDictionary.jawOpen] = amount;
    });
    renderer.render(scene, camera);
};
</script>"""


def test_the_glb_works_in_a_browser(page, face, tmp_path):
    if not (three := Path(os.environ.get("NODE_PATH", "")) / "three").exists():
        pytest.skip("needs npm's three on NODE_PATH")
    (face.save(tmp_path) / "index.html").write_text(VIEWER)
    (tmp_path / "three").symlink_to(three)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_function("'open_jaw' in window", timeout=90_000)
        server.shutdown()
    views = []
    for amount in 0, 0.7:
        page.evaluate(f"open_jaw({amount})")
        views.append(io.BytesIO(page.locator("canvas").screenshot(path=tmp_path / f"jaw-{amount}.png")))
    check_expression(*views)


BLENDER = """
import bpy, numpy
numpy.bool = bool  # Blender 3.4's importer predates NumPy 1.24
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.import_scene.gltf(filepath="head.glb")
scene, parts = bpy.context.scene, [bpy.data.objects[name] for name in ("skin", "eyes", "mouth", "teeth", "lashes")]
assert "eyeLeft" in parts[1].find_armature().data.bones and bpy.data.objects["hair"].find_armature()
bpy.ops.object.camera_add(location=(0, -1, 0), rotation=(1.5708, 0, 0))
scene.camera = bpy.context.object
scene.camera.data.angle = 0.318
bpy.ops.object.light_add(type="SUN", rotation=(1.2, 0, 0.3))
bpy.context.object.data.energy = 3
scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 6, False
scene.render.resolution_x = scene.render.resolution_y = 400
scene.view_settings.view_transform = "Standard"
for amount in 0, 0.7:
    for part in parts:
        part.data.shape_keys.key_blocks["jawOpen"].value = amount
    bpy.ops.render.render()
    bpy.data.images["Render Result"].save_render(f"jaw-{amount}.png")
"""


@pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender on PATH")
def test_the_glb_works_in_blender(face, tmp_path):
    command = [shutil.which("blender"), "--background", "--python-exit-code", "1", "--python-expr", BLENDER]
    subprocess.run(command, cwd=face.save(tmp_path), env={"PATH": os.defpath, "HOME": str(tmp_path)}, check=True)
    check_expression(tmp_path / "jaw-0.png", tmp_path / "jaw-0.7.png")
