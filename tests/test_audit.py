"""An audit with a model's scores: reading and matching them, the gaps, and the report."""

import csv
import json
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import facealbedo
from facealbedo.batch.gaps import GROUP_FLOORS, corrected_means, plain_means
from facealbedo.batch.matching import match
from facealbedo.batch.report import report_of
from facealbedo.batch.rows import tone_rows
from facealbedo.batch.scales import band_chances
from facealbedo.batch.sheets import Sheet, read_sheet
from facealbedo.batch.summary import Tally, score_figures, tone_figures, type_shares
from facealbedo.core.colour import TYPE_FLOORS, SkinTone
from facealbedo.core.files import FaceAlbedoError

CLEAN = "file,person,score,correct\nzoë.jpg,007,0.75,true\nb.jpg,8,-1250.5,false\nc.jpg,8,,true\n"
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "German": CLEAN.replace(",", ";").replace("0.75", "0,75").replace("1250.5", "1.250,5").encode("cp1252"),
    "quoted commas": CLEAN.replace("0.75", '"0,75"').replace("-1250.5", '"-1250,5"').encode(),
    "title": ("Scores, 2026\n\n" + CLEAN.replace("\n", "\r\n") + ",,,\n").encode(),
    "typed": CLEAN.replace("file,", "File Name , ").replace("true", " Yes").replace("8,,", "8,n/a,").encode(),
    "percent": CLEAN.replace("0.75", "75%").encode(),
}


def contents(sheet):
    return list(sheet.files), list(sheet.people), {title: str(values) for title, values in sheet.scores.items()}


def read(content, folder):
    (folder / "scores.csv").write_bytes(content)
    return read_sheet(folder / "scores.csv")


@pytest.mark.parametrize("kind", SAVED)
def test_a_sheet_reads_alike_however_it_was_saved(kind, tmp_path):
    clean = read(CLEAN.encode(), tmp_path)
    assert clean.people == ["007", "8", "8"] and clean.scores["score"][:2].tolist() == [0.75, -1250.5]
    assert contents(read(SAVED[kind], tmp_path)) == contents(clean)


def test_workbooks_and_data_frames_read_as_csv_does(tmp_path):
    clean = contents(read(CLEAN.encode(), tmp_path))
    frame = pd.read_csv(tmp_path / "scores.csv", dtype={"person": str})
    frame.to_excel(tmp_path / "scores.xlsx", startrow=2)
    for source in tmp_path / "scores.xlsx", frame, frame.set_index("file"):
        assert contents(read_sheet(source)) == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no row of titles"),
        ("name,score\na.jpg,1\n", "no row of titles"),
        ("file,note\na.jpg,fine\n", "no column holds numbers"),
        ("file,score\na.jpg,0,5\n", "row 2 has more cells"),
        ("file;score\na.jpg;1,250\n", "row 2: the comma of '1,250'"),
        ("file,score\na.jpg,1\nb.jpg,2\nc.jpg,O.5\n", "row 4: 'O.5' is not a number"),
        ("file,score,score\na.jpg,1,2\n", "two columns are called 'score'"),
    ],
)
def test_an_ambiguous_sheet_is_refused_with_its_cause(text, cause, tmp_path):
    with pytest.raises(FaceAlbedoError, match=cause):
        read(text.encode(), tmp_path)


@pytest.mark.parametrize(
    ("typed", "rows"),
    [
        (["a\\1.jpg", "./b/1.jpg", "2.jpg"], [0, 1, 2]),
        (["/elsewhere/set/b/1.jpg", "D:\\set\\A\\1.JPG"], [1, 0, -1]),
        (["1.jpg", "c/1.jpg", "2"], [-1, -1, 2]),
        (["train/2.jpg", "b/2.jpg"], [-1, -1, 1]),
        (["x/2.jpg", "y/2.jpg"], [-1, -1, -1]),
    ],
)
def test_a_score_never_goes_to_the_wrong_photo(typed, rows):
    paths = ["a/1.jpg", "b/1.jpg", "b/2.jpg"]
    sheet = Sheet(typed, None, {"score": np.arange(len(typed), dtype=float)}, [])
    assert match(sheet, [Path("set", path) for path in paths], paths).rows.tolist() == rows


@given(st.lists(st.tuples(st.floats(-70, 70), st.floats(0, 40)), min_size=1, max_size=9))
def test_chances_and_shares_add_up(tones):
    angles = np.array([(angle, angle - reach, angle + reach) for angle, reach in tones])
    chances, (share, low, high) = band_chances(angles, TYPE_FLOORS), type_shares(angles).T
    assert chances.sum(1) == pytest.approx(1) and chances.min() >= 0
    assert share.sum() == pytest.approx(1) and (low <= share).all() and (share <= high).all()


def sample(rng, people, photos):
    """The estimates of some people's photos, and each photo's true ITA and person."""
    estimated = rng.normal(28, 20, people)
    truth = estimated + rng.laplace(0, 22 / np.log(10), people)
    person = np.repeat(np.arange(people), photos)
    return estimated[person, None] + [0, -22, 22], truth[person], person


def test_a_planted_gap_is_found_where_plain_means_shrink_it():
    angles, truth, person = sample(np.random.default_rng(0), 5000, 1)
    scores = -0.2 * (truth <= 10)
    light, _, dark = plain_means(angles, scores, person, GROUP_FLOORS)
    assert corrected_means(angles, scores, person)["gap"]["value"] == pytest.approx(-0.2, abs=0.01)
    assert dark["value"] - light["value"] > -0.17


@pytest.mark.parametrize("kind", ["numbers", "nearly all true"])
def test_with_no_gap_the_interval_holds_zero_though_photos_share_people(kind):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        angles, _, person = sample(rng, 40, 6)
        scores = rng.normal(0, 1, 40)[person] + rng.normal(0, 0.5, len(person))
        gap = corrected_means(angles, scores if kind == "numbers" else 1.0 * (scores > -1.6), person)["gap"]
        held.append(gap["value"] is None or gap["low"] <= 0 <= gap["high"])
    assert np.mean(held) >= 0.9


def test_a_few_light_faces_give_their_own_mean_and_no_gap():
    angles = np.array([[58.0], [56], [47]]) + np.array([0, -17, 17])
    figures = corrected_means(angles, np.array([1.0, 0, 1]), np.arange(3))
    assert figures["light"]["value"] == pytest.approx(2 / 3, abs=0.1) and figures["light"]["too_few"]
    assert figures["gap"]["value"] is None


def page_of(text):
    """The tags of a report in which `text` is the folder, a file, a column's title and a row."""
    tones = [SkinTone.around([lightness, 11, 14], 20) for lightness in (70, 68, 35, 33)]
    tally = Tally([*(tone_rows(Path("a.jpg"), [tone]) for tone in tones), tone_rows(Path(text), OSError(text))])
    paths = [f"{number}.jpg" for number in range(5)]
    sheet = Sheet([*paths[:4], text], None, {text: np.arange(5.0)}, [text])
    scores = score_figures(tally, match(sheet, list(map(Path, paths)), paths))
    summary = tone_figures(tally) | scores | {"folders": [text], "left_out": [{"file": text, "cause": text}]}
    parser, tags = HTMLParser(), []
    parser.handle_starttag = lambda name, attributes: tags.append((name, [key for key, _ in attributes]))
    parser.feed("".join(report_of(summary, {"I": [(text, "data:,")]})))
    return tags


@settings(max_examples=10)
@given(st.text())
def test_the_users_text_stays_text_in_the_report(text):
    assert page_of(f'"><script>{{{{ 1 }}}}{text}x') == page_of("plain")


@pytest.fixture
def folder(photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "faces/a/1.jpg", "faces/=b/1.jpg":
        Path(name).parent.mkdir(parents=True)
        shutil.copy(photo, name)
    Path("scores.csv").write_text("file;person;=cmd();ita\na\\1.jpg;@ann;0,5;1\n=b/1.jpg;bo;-2;0\nlost.jpg;cy;3;1\n")


def test_the_command_and_python_give_one_summary_and_a_safe_table(folder, invoke):
    done = invoke("audit", "faces", "--scores", "scores.csv")
    assert done.exit_code == 0 and "1 unmatched in the scores (no such photo): lost.jpg" in done.stderr
    summary = json.loads(Path("audit/summary.json").read_text())
    frame = pd.read_csv("scores.csv", sep=";", decimal=",")
    assert facealbedo.audit("faces", "again", frame) == summary
    assert summary["folders"] == ["faces"] and summary["gaps"]["=cmd()"]["value"] is None

    first, second = csv.DictReader(Path("audit/tones.csv").read_text().splitlines())
    assert (first["path"], first["'=cmd()"], first["ita (score)"]) == ("./=b/1.jpg", "-2.0", "0.0")
    assert (second["path"], second["person"]) == ("a/1.jpg", "'@ann")
    assert float(first["hue"]) == pytest.approx(np.degrees(np.arctan2(float(first["b"]), float(first["a"]))), abs=0.1)
    assert sum(float(first[name]) for name in first if name.startswith("p_")) == pytest.approx(1, abs=1e-3)


def test_the_page_holds_photos_only_when_asked(folder, invoke):
    for options, pictures in ([], 0), (["--thumbnails"], 2), ([], 0):
        invoke("audit", "faces", *options)
        assert Path("audit/report.html").read_text("utf-8").count("data:image") == pictures


def test_a_sheet_of_other_photos_is_refused_before_anything_is_written(folder):
    with pytest.raises(FaceAlbedoError, match="no row of the scores fits"):
        facealbedo.audit("faces", scores=pd.DataFrame({"file": ["x.jpg"], "score": [1]}))
    assert not Path("audit").exists()


def test_someone_elses_summary_is_not_replaced(folder):
    Path("faces/summary.json").write_text("{}")
    with pytest.raises(FaceAlbedoError, match="did not write it"):
        facealbedo.audit("faces", "faces")
