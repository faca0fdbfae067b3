import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import sqrtm

import facealbedo
from facealbedo.core.colour import SKIN_TYPES
from facealbedo.core.files import FaceAlbedoError
from facealbedo.core.photo import read_photo
from facealbedo.evaluation.fair import MASK_FILE
from facealbedo.evaluation.page import results_page, with_group_figures
from facealbedo.evaluation.perceptual import frechet_distance
from facealbedo.evaluation.report import TABLE_1, bootstrap, column_means, fairness, paired
from facealbedo.evaluation.suite import run_benchmark
from facealbedo.graphics.atlas import Surface
from facealbedo.morphable.transfer import read_marked_mesh
from facealbedo.training.experiment import CHECKOUT
from facealbedo.training.sets import read_table
from facealbedo.training.skin import measured_skin


@pytest.mark.parametrize("method", TABLE_1.index)
def test_table_1(method):
    figures = fairness(TABLE_1.loc[method, "I":])
    if method == "ID2Albedo":
        assert (figures["bias"], figures["score"]) == pytest.approx((5.38, 17.45), abs=0.01)
        figures["bias"] *= (5 / 6) ** 0.5
        figures["score"] = figures["average"] + figures["bias"]
    assert figures == pytest.approx(TABLE_1.loc[method, :"score"].to_dict(), abs=0.011)


def test_the_truth_scores_zero_in_fairs_layout(toy, tmp_path):
    root = toy / "rendered/test"
    report = run_benchmark("fair", root / "validation_set/crop-albedos", data=root, out=tmp_path)
    assert set(report.figures.values()) == {0} and tuple(report.groups.index) == SKIN_TYPES
    assert (tmp_path / "fair/maps/scene0001/2.jpg").exists() and (tmp_path / "fair/fair-plot.png").exists()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def fair(toy, tmp_path):
    "The rendered set as FAIR is downloaded: a test set with no truth, the mask inside, and FLAME's kind of landmarks."
    root = shutil.copytree(toy / "rendered/test", tmp_path / "fair")
    shutil.copytree(root / "validation_set/crops/scene0001", root / "test_set/crops/other")
    (root / "test_set/test_crop_files.txt").write_text("other/0.png\nother/2.png\n")
    (root / MASK_FILE).rename(root / "validation_set" / MASK_FILE)
    head = read_marked_mesh(root / "head.obj")
    _, faces, weights = Surface(head.mesh.vertices.numpy(), head.mesh.faces.numpy()).closest(head.landmarks)
    embedding = {"full_lmk_faces_idx": faces[None], "full_lmk_bary_coords": weights[None]}
    others = {"dynamic_lmk_faces_idx": torch.zeros(79, 17), "trap": Trap(root / "ran")}
    np.save(root / "landmark_embedding.npy", embedding | others)
    (root / "head.npy").unlink()
    return root


def test_flames_landmark_embedding_is_read_and_cannot_run_code(fair, toy):
    offsets = read_marked_mesh(fair / "head.obj").landmarks - read_marked_mesh(toy / "rendered/test/head.obj").landmarks
    assert np.median(np.linalg.norm(offsets, axis=1)) < 1e-4 and not (fair / "ran").exists()


def test_fairs_test_set_gets_maps_that_read_as_the_printed_tone(fair, tmp_path):
    with pytest.raises(FaceAlbedoError, match="no true albedos"):
        run_benchmark("fair", data=fair, split="test")
    report = run_benchmark("fair", data=fair, split="test", out=tmp_path / "out")
    assert report.figures == {"crops": 2, "missed": 0} and (tmp_path / "out/fair/maps/other/2.jpg").exists()
    printed = [facealbedo.tone(fair / f"test_set/crops/{key}.png").ita for key in report.rows.person]
    assert report.rows.ita.tolist() == pytest.approx(printed, abs=1)
    scored = run_benchmark("fair", fair / "validation_set/crop-albedos", data=fair, split="train")
    assert len(scored.rows) == 6 and "validation set" in scored.note


def test_a_paired_interval_sees_a_small_steady_difference():
    first = pd.DataFrame({"person": range(30), "group": "all", "error": np.arange(30.0)})
    second = first.assign(error=first.error + np.tile([0.1, 0.3], 15))
    summary = paired(first, second, lambda rows: {"error": rows.error.mean()})
    assert summary["error"] == pytest.approx([-0.2, -0.235, -0.165], abs=0.01)


def test_the_truth_scores_perfectly_on_tone_and_a_miss_counts_90(toy, tmp_path):
    truth = pd.concat([pd.read_csv(toy / name / "reference.csv") for name in ("relit", "retoned")])
    truth.to_csv(tmp_path / "all.csv")
    figures = run_benchmark("tone", tmp_path / "all.csv", data=toy).figures
    assert (figures["average"], figures["bias"], figures["follow"]) == (0, 0, 1)
    truth.assign(ita=truth.ita.where(truth.ita > -30)).to_csv(tmp_path / "some.csv")
    assert run_benchmark("tone", tmp_path / "some.csv", data=toy).groups.error["VI"] == 90


def test_the_photo_itself_scores_perfectly_on_images(toy):
    figures = run_benchmark("images", read_photo, data=toy, limit=2).figures
    assert figures == pytest.approx({"ssim": 1, "lpips": 0, "identity": 1, "fid": 0}, abs=1e-3)


def test_copying_the_photo_is_not_robust(toy, tmp_path):
    data = shutil.copytree(toy, tmp_path / "data")
    for name, source in {"clean/ann.png": "test0.png", "occluded/ann_1.png": "test5.png"}.items():
        (data / "reachocc" / name).parent.mkdir(parents=True)
        shutil.copy(data / "fairface/test" / source, data / "reachocc" / name)
    figures = run_benchmark("robustness", read_photo, data=data, limit=2).figures
    assert figures["clean"] < 1e-3 < figures["noisy"] < figures["occluded"] and figures["real"] > 0.1


def test_a_users_scan_in_millimetres_scores_zero_against_itself(toy, tmp_path):
    import trimesh

    source = toy / "rendered/test/validation_set/scans/scene0000/0.ply"
    shutil.copytree(toy / "occluders", tmp_path / "occluders")
    (folder := tmp_path / "scans/test").mkdir(parents=True)
    shutil.copy(toy / "fairface/test/test0.png", folder / "ann_1.png")
    trimesh.load(source).apply_scale(1000).export(folder / "ann.obj")
    np.save(folder / "ann.npy", np.load(source.with_suffix(".npy")) * 1000)
    assert run_benchmark("geometry", lambda photo: read_marked_mesh(source), data=tmp_path).figures["noisy"] < 0.02
    assert 0.5 < run_benchmark("geometry", "mean-head", data=tmp_path).figures["clean"] < 4


@pytest.mark.parametrize(
    ("name", "method", "cause"),
    [
        ("tones", "default", "unknown benchmark"),
        ("tone", "best", "not one of"),
        ("tone", read_photo, "needs an ITA"),
        ("tone", lambda photo: None, "no photo"),
        ("fair", "default", "fair is missing"),
    ],
)
def test_mistakes_are_named(toy, name, method, cause):
    with pytest.raises(FaceAlbedoError, match=cause):
        run_benchmark(name, method, data=toy)


@given(st.integers(0, 99), st.integers(6, 30))
def test_fid_matches_the_textbook_formula(seed, count):
    first, second = np.random.default_rng(seed).normal(size=(2, count, 3)) * [[[1]], [[2]]]
    a, b = np.cov(first.T), np.cov(second.T)
    expected = np.square(first.mean(0) - second.mean(0)).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(first, second) == pytest.approx(expected)


def test_more_photos_of_the_same_people_do_not_narrow_the_interval():
    rows = pd.DataFrame({"person": list("abcdef"), "group": "I", "error": [1.0, 2, 3, 5, 8, 13]})
    assert bootstrap(pd.concat([rows] * 9), column_means)["error"] == pytest.approx(
        bootstrap(rows, column_means)["error"]
    )


@pytest.mark.parametrize(
    "text", ["person,ita\n007,1.5\n", "\ufeffPerson; ITA\r\n007; 1.5\r\n;\r\n", 'ita\tx\tperson\n"1.5"\t\t007\n\n']
)
def test_tables_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "table.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "table.csv", "person", "ita").values.tolist() == [["007", 1.5]]


def test_an_unclear_number_names_its_row(tmp_path):
    (tmp_path / "table.csv").write_text("person;ita\n007;1.5\n008;1,5\n")
    with pytest.raises(FaceAlbedoError, match=r"row 3: ita must be a number .* not '1,5'"):
        read_table(tmp_path / "table.csv", "person", "ita")


def test_the_results_page_is_current():
    assert (CHECKOUT / "docs/results.md").read_text("utf-8") == results_page(CHECKOUT / "results")
    card = (CHECKOUT / "docs/model-card.md").read_text("utf-8")
    assert card == with_group_figures(card, CHECKOUT / "results")


def test_measured_skin_splits_share_nothing(data):
    train, test = ({tuple(colour) for colour in measured_skin(data / "issa.npz", split)} for split in ("train", "test"))
    assert len(test) > 300 and len(train & test) < 0.01 * len(test)  # the archive repeats a few readings


def test_the_shipped_tone_network_gives_the_published_figures(data):
    figures = run_benchmark("tone", data=data).figures
    published = json.loads((CHECKOUT / "results/tone.json").read_text())["figures"]["default"]
    assert figures["average"] <= 12 and figures["missed"] == 0
    assert all(
        figures[name] == pytest.approx(published[name], rel=0.03) for name in ("average", "follow", "pair_difference")
    )


def test_london_landmarks(data):
    report = run_benchmark("landmarks", data=data, limit=8)
    assert report.figures["error"] <= 3 and report.figures["moved_noisy"] <= 3 and report.groups.error.max() <= 4
