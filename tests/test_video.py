import struct

import av
import cv2
import numpy as np
import pytest
import torch
from skimage.data import astronaut

import facealbedo
from facealbedo.app.face import on_grey
from facealbedo.app.pipeline import Pipeline
from facealbedo.app.video import read_frames
from facealbedo.core.colour import lab_to_linear
from facealbedo.core.photo import PhotoError, read_photo
from facealbedo.morphable.builtin import builtin_head, portrait

HER = astronaut()[:256, 96:352].copy()


def write_clip(path, frames, codec="mpeg4", **options):
    with av.open(str(path), "w", options=options) as container:
        height, width, _ = frames[0].shape
        stream = container.add_stream(codec, 30, width=width, height=height, bit_rate=4_000_000)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())
    return path


def rendered(lab, yaw=0):
    head = builtin_head()
    cheeks = head.texture_mean[head.masks["cheeks"] > 0.5].mean(0)
    colours = head.texture_mean * torch.tensor(lab_to_linear(lab)).float() / cheeks
    return on_grey(portrait(head.mean, colours.clamp(0, 1), yaw=yaw, size=256))


@pytest.fixture(scope="module")
def him():
    return rendered([33, 10, 12])


def scene(front, behind):
    picture = np.full((256, 400, 3), 110, np.uint8)
    picture[:144, 256:] = cv2.resize(behind, (144, 144), interpolation=cv2.INTER_AREA)
    if front is not None:
        picture[:, :256] = front
    return picture


def check_that_it_is_hers(frames, hers, her, folder):
    face = facealbedo.estimate_video(write_clip(folder / "clip.mp4", frames))
    assert face.skin_tone.ita == pytest.approx(facealbedo.tone(her).ita, abs=6)
    assert face.motion.found.tolist() == hers and "other faces" in face.skin_tone.caveats


@pytest.mark.parametrize("absent", [[2], [0, 1]], ids=["missing for a frame", "enters at the third"])
def test_a_bystander_never_takes_over(him, absent, tmp_path):
    hers = [number not in absent for number in range(7)]
    check_that_it_is_hers([scene(HER if seen else None, him) for seen in hers], hers, HER, tmp_path)


@pytest.mark.parametrize(("first", "second"), [("002", "043"), ("043", "002")])
def test_a_cut_to_another_person_is_left_out(data, first, second, tmp_path):
    one, other = (
        cv2.resize(read_photo(data / f"london/test/{name}_front.jpg"), (320, 320)) for name in (first, second)
    )
    hers = [True, True, True, False, False, True, True]
    check_that_it_is_hers([one if seen else other for seen in hers], hers, one, tmp_path)


def test_a_dissolve_gives_no_blend(data, tmp_path):
    her, him = (cv2.resize(read_photo(data / f"london/test/{name}_front.jpg"), (320, 320)) for name in ("002", "043"))
    frames = [her] * 12 + [cv2.addWeighted(her, 1 - share, him, share, 0) for share in np.linspace(0, 1, 12)]
    face = facealbedo.estimate_video(write_clip(tmp_path / "clip.mp4", frames))
    assert face.skin_tone.ita == pytest.approx(facealbedo.tone(her).ita, abs=6) and not face.motion.found[-1]


def test_a_cut_to_someone_of_the_same_tone_is_left_out_and_reported(invoke, tmp_path):
    write_clip(tmp_path / "clip.mp4", [HER] * 4 + [rendered(facealbedo.tone(HER).lab)] * 2)
    done = invoke("video", tmp_path / "clip.mp4", "--out", tmp_path)
    assert "other faces" in done.output and "found in 4 of 6 frames" in done.output


def test_a_quick_turn_is_one_person_even_where_no_tone_can_be_measured(tmp_path):
    def frontal_only(pixels, found):
        if abs(found.points[263, 2] - found.points[33, 2]) > 0.1 * found.frame.side:
            raise PhotoError("turned too far")
        return Pipeline().skin_tone(pixels, found)

    clip = write_clip(tmp_path / "clip.mp4", [rendered([50, 12, 17], yaw) for yaw in range(0, 36, 6)])
    face = facealbedo.estimate_video(clip, Pipeline(skin_tone=frontal_only))
    assert face.motion.found.all() and "other faces" not in face.skin_tone.caveats


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})])
def test_a_truncated_video_is_refused(name, options, tmp_path):
    clip = write_clip(tmp_path / name, [astronaut()[k : k + 128, :128] for k in range(0, 200, 5)], **options)
    assert len(list(read_frames(clip))) == 40
    with av.open(str(clip)) as container:
        starts = [packet.pos for packet in container.demux()]
    clip.write_bytes(clip.read_bytes()[: starts[14] - 8 * name.endswith("avi")])  # between two frames
    with pytest.raises(PhotoError, match="truncated"):
        list(read_frames(clip))


def test_sound_that_outlasts_the_picture_is_no_truncation(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        video, sound = container.add_stream("mpeg4", 30, width=256, height=256), container.add_stream("flac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 32_000), np.int16), "s16", "stereo")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux([*video.encode(av.VideoFrame.from_ndarray(HER, "rgb24")), *video.encode()])
        container.mux([*sound.encode(silence), *sound.encode()])
    assert len(list(read_frames(tmp_path / "a.mkv"))) == 1


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((-1, 0, 0, 1), HER[:, ::-1]),
        ((1, 0, 0, -1), HER[::-1]),
        ((0, 1, 1, 0), HER.swapaxes(0, 1)),
        ((0, 1, -1, 0), np.rot90(HER)),
        ((0, -1, 1, 0), np.rot90(HER, -1)),
    ],
    ids=["mirrored", "flipped", "turned and mirrored", "turned", "turned back"],
)
def test_a_video_is_read_as_it_is_displayed(matrix, stored, tmp_path):
    def packed(a, b, c, d):
        return struct.pack(">9i", a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30)

    clip = write_clip(tmp_path / "a.mp4", [stored])
    before, _, after = clip.read_bytes().rpartition(packed(1, 0, 0, 1))  # the track's matrix comes after the movie's
    clip.write_bytes(before + packed(*matrix) + after)
    ((_, pixels),) = read_frames(clip)
    assert np.abs(pixels - HER.astype(int)).mean() < 5


def read_flat(path, luma_and_chroma, width=32, height=32, **tags):
    "The colour that is read from a 10-bit clip of one colour."
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 30, width=width, height=height, pix_fmt="yuv444p10le", **tags)
        frame = av.VideoFrame(width, height, "yuv444p10le")
        for plane, value in zip(frame.planes, luma_and_chroma):
            plane.update(np.full(plane.buffer_size // 2, round(value), "<u2"))
        container.mux([*stream.encode(frame), *stream.encode()])
    ((_, pixels),) = read_frames(path)
    return pixels[0, 0].tolist()


def to_luma_and_chroma(signal, red, blue):
    luma = signal @ [red, 1 - red - blue, blue]
    return 64 + 876 * luma, 512 + 448 * (signal[2] - luma) / (1 - blue), 512 + 448 * (signal[0] - luma) / (1 - red)


@pytest.mark.parametrize(
    ("size", "weights"),
    [((1280, 720), (0.2126, 0.0722)), ((720, 1280), (0.2126, 0.0722)), ((480, 640), (0.299, 0.114))],
)
def test_untagged_video_is_bt709_if_it_is_high_definition(size, weights, tmp_path):
    planes = to_luma_and_chroma(np.array([200, 150, 120]) / 255, *weights)
    assert read_flat(tmp_path / "a.mkv", planes, *size) == pytest.approx([200, 150, 120], abs=1)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("skin", [[235, 200, 180], [70, 48, 38]], ids=["light", "dark"])
def test_hdr_video_gives_the_colours_of_standard_video(as_hdr, transfer, skin, tmp_path):
    planes = to_luma_and_chroma(as_hdr(np.uint8(skin), transfer), 0.2627, 0.0593)
    read = read_flat(tmp_path / "a.mkv", planes, colorspace=9, color_primaries=9, color_trc=transfer)
    assert read == pytest.approx(skin, abs=3)
