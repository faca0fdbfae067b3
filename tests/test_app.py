import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.data import astronaut

import facealbedo
from facealbedo.app.clips import known_clip
from facealbedo.app.tones import pooled
from facealbedo.app.video import read_frames, smoothed
from facealbedo.core.colour import SkinTone, decode, encode
from facealbedo.core.photo import PhotoError, from_gamut, read_photo
from facealbedo.graphics.atlas import atlas
from facealbedo.morphable.builtin import builtin_head, cheek_colour
from facealbedo.perception.find import find_face
from facealbedo.training.occluders import occlude

HEAD, PORTRAIT = builtin_head(), astronaut()[:300, 80:380].copy()


def occluded(kind, seed):
    return occlude(PORTRAIT, find_face(PORTRAIT).points[:, :2], [], np.random.default_rng(seed), np.eye(5)[kind])[0]


@pytest.mark.parametrize(
    ("photo", "caveat"),
    [
        (PORTRAIT[..., 1], "greyscale"),
        (encode(decode(PORTRAIT) * 2.5), "clipped"),
        (encode(decode(PORTRAIT) * 0.02), "very dark"),
        (occluded(1, 0), "covered"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lost_evidence_widens_the_interval_and_is_named(photo, caveat):
    plain, tone = facealbedo.tone(PORTRAIT), facealbedo.tone(photo)
    assert plain.caveats == () and caveat in tone.caveats and tone.reach > plain.reach


def test_dark_skin_in_good_light_is_no_caveat(data):
    assert facealbedo.tone(data / "london/train/061_front.jpg").caveats == ()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("person", ["061", "001"])
def test_views_from_every_side_fuse_into_one_map(data, person):
    face = facealbedo.estimate_person(
        [data / f"london/train/{person}_{view}.jpg" for view in ("left", "front", "right")]
    )
    assert face.source.endswith("front.jpg") and np.allclose(
        cheek_colour(HEAD, face.albedo), face.skin_tone.linear, rtol=0.02
    )


def test_a_mole_stays_on_its_own_cheek():
    photo = cv2.resize(PORTRAIT, (900, 900), interpolation=cv2.INTER_CUBIC)
    spotted = cv2.circle(photo.copy(), find_face(photo).points[50, :2].astype(int).tolist(), 4, (90, 55, 40), -1)
    plain, marked = (
        cv2.GaussianBlur(decode(facealbedo.estimate(each).albedo)[..., 1], (0, 0), 2) for each in (photo, spotted)
    )
    texels = atlas(HEAD.mean, 1024)
    darkened = (marked < 0.6 * plain) & (texels(HEAD.masks["skin"]) > 0.99) & texels.used
    assert darkened[:, :512].sum() > 60 and darkened[:, 512:].sum() == 0


def test_a_face_mask_leaves_no_colour_in_the_map():
    masked = PORTRAIT.copy()
    masked[120:182, 108:180] = (90, 150, 220)
    red, _, blue = facealbedo.estimate(masked).albedo[:900].astype(int).transpose(2, 0, 1)
    assert (blue > red + 10).mean() < 1e-4


@pytest.mark.parametrize("turn", [1, 6])
def test_a_large_jpeg_gives_landmarks_in_its_own_pixels(face, tmp_path, turn):
    large = Image.fromarray(np.rot90(astronaut()[:401], turn // 6)).resize((3209, 4097) if turn == 6 else (4097, 3209))
    large.getexif()[0x0112] = turn
    large.save(tmp_path / "large.jpg", exif=large.getexif())
    found = facealbedo.estimate(tmp_path / "large.jpg")
    assert found.camera.size == (3209, 4097) and np.abs(found.landmarks / 8 - face.landmarks).mean() < 1
    assert np.allclose(found.camera.project(HEAD.landmarks.on(found.posed.vertices))[:, :2], found.landmarks, atol=0.02)


@pytest.mark.parametrize("box", [(5, 5, 5, 9), (600, 0, 700, 99), (0, 0, np.nan, 9), (1, 2, 3), "biggest"])
def test_a_bad_choice_of_face_is_named(box):
    with pytest.raises(PhotoError, match="box"):
        facealbedo.tone(PORTRAIT, box)


def test_a_cropped_face_needs_no_detector(monkeypatch):
    expected = facealbedo.tone(PORTRAIT).ita
    monkeypatch.setattr("facealbedo.perception.find.detect", None)
    assert facealbedo.tone(PORTRAIT[45:195, 70:220], "cropped").ita == pytest.approx(expected, abs=4)


def test_a_gamut_named_without_a_profile_is_converted(tmp_path):
    skin = np.full((16, 16, 3), (200, 150, 120), np.uint8)
    assert from_gamut(skin, "P3")[0, 0].tolist() == pytest.approx([209, 148, 115], abs=1)
    Image.fromarray(skin).save(
        tmp_path / "p3.heic", quality=-1, chroma=444, color_primaries=12, transfer_characteristics=13
    )
    assert read_photo(tmp_path / "p3.heic")[0, 0].tolist() == pytest.approx([209, 148, 115], abs=2)
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    Image.fromarray(skin).save(tmp_path / "adobe.jpg", exif=exif, quality=100)
    assert read_photo(tmp_path / "adobe.jpg")[0, 0].tolist() == pytest.approx([217, 151, 120], abs=2)


@given(st.lists(st.tuples(st.floats(40, 65), st.floats(3, 20)), min_size=1, max_size=6))
def test_more_photos_never_widen_the_interval(readings):
    tones = [SkinTone.around([lightness, 11, 16], reach) for lightness, reach in readings]
    joint = pooled(tones)
    assert joint.reach <= min(tone.reach for tone in tones) + 0.02
    assert min(tone.ita for tone in tones) - 0.1 <= joint.ita <= max(tone.ita for tone in tones) + 0.1


@given(st.integers(1, 30), st.floats(-2, 2), st.floats(0.02, 0.3))
def test_smoothing_leaves_steady_motion_alone(count, speed, cycles):
    track = speed * np.arange(count)[:, None]
    assert np.allclose(smoothed(track, np.ones(count, bool), cycles), track, atol=1e-5)


def test_a_video_is_saved_and_loaded_whole(invoke, validate, tmp_path):
    truth = known_clip(tmp_path / "clip.mp4", 15)
    assert invoke("video", tmp_path / "clip.mp4", "--out", tmp_path).exit_code == 0
    face = facealbedo.load(tmp_path / "clip")
    assert np.abs(face.motion.angles[:, 1] - truth.angles[:, 1]).max() < 6 and face.motion.found.all()
    assert np.corrcoef(face.motion.translation[:, 0], truth.translation[:, 0])[0, 1] > 0.9
    assert face.files() == {path.name: path.read_bytes() for path in (tmp_path / "clip").iterdir()}
    validate(tmp_path / "clip/head.glb")


@pytest.mark.parametrize(
    "content", [b"", b"text", b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nclip.mp4\n#EXT-X-ENDLIST\n"]
)
def test_what_is_not_a_video_is_named(content, tmp_path):
    known_clip(tmp_path / "clip.mp4", 2, size=64)
    (tmp_path / "list.m3u8").write_bytes(content)
    with pytest.raises(PhotoError, match="not a readable video"):
        list(read_frames(tmp_path / "list.m3u8"))


def test_a_video_in_bt709_keeps_its_colours(tmp_path):
    with av.open(str(tmp_path / "flat.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 30, width=32, height=32, pix_fmt="yuv444p", colorspace=1)
        planes = np.array([153, 110, 151], np.uint8)[:, None, None].repeat(32, 1).repeat(32, 2)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")), *stream.encode()])
    ((_, pixels),) = read_frames(tmp_path / "flat.mkv")
    assert pixels[0, 0].tolist() == pytest.approx([201, 151, 121], abs=2)


def test_outputs_hold_none_of_the_photos_metadata(invoke, tmp_path):
    exif = Image.Exif()
    exif[0x013B] = "SECRET"
    Image.fromarray(PORTRAIT).save(tmp_path / "photo.jpg", exif=exif, comment="SECRET", xmp=b"SECRET")
    invoke("estimate", tmp_path / "photo.jpg", "--out", tmp_path / "out")
    invoke("relight", tmp_path / "photo.jpg", "--direction", -1, 0, 1, "--out", tmp_path / "out/lit.jpg")
    invoke("export", tmp_path / "out/photo", "--out", tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(files) == 8 and not any(b"SECRET" in path.read_bytes() for path in files)


def test_relighting_follows_the_lamp_and_turns(invoke, face, tmp_path):
    folder, sides = face.save(tmp_path / "result"), []
    for x in -1, 1:
        invoke("relight", folder, "--direction", x, 0, 0.3, "--out", tmp_path / "lit.png")
        sides.append(read_photo(tmp_path / "lit.png")[250:300, [190, 320]].mean((0, 2)))
    assert sides[0][0] > 1.3 * sides[0][1] and sides[1][1] > 1.3 * sides[1][0]
    cv2.imwrite(str(tmp_path / "even.hdr"), np.ones((8, 16, 3), np.float32))
    invoke("relight", folder, "--hdr", tmp_path / "even.hdr", "--turntable", "--out", tmp_path / "turn.gif")
    assert Image.open(tmp_path / "turn.gif").n_frames == 48
