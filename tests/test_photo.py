import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms
from skimage.data import astronaut

import facealbedo
from facealbedo.core.colour import decode
from facealbedo.core.photo import PhotoError, find_photos, read_photo

PIXELS = astronaut()[:300, 60:400]
IMAGE = Image.fromarray(PIXELS)


def wide_gamut():
    """The photo in a space with desaturated numbers and a gamma of 1.8, and a profile that says so."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    table = struct.iter_unpack(">4sII", profile[132 : 132 + 12 * profile[131]])
    places = {name.decode(): offset + 8 for name, offset, _ in table}
    primaries = np.array([struct.unpack_from(">3i", profile, places[f"{name}XYZ"]) for name in "rgb"])
    mixing = 0.7 * np.eye(3) + 0.1
    for name, primary in zip("rgb", np.linalg.inv(mixing) @ primaries):
        struct.pack_into(">3i", profile, places[f"{name}XYZ"], *primary.round().astype(int))
        struct.pack_into(">HHi", profile, places[f"{name}TRC"], 0, 0, round(1.8 * 65536))
    return Image.fromarray(np.rint((decode(PIXELS) @ mixing) ** (1 / 1.8) * 255).astype(np.uint8)), bytes(profile)


def save_wide(path):
    image, profile = wide_gamut()
    image.save(path, icc_profile=profile, quality=95)


def save_sideways(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    IMAGE.rotate(90, expand=True).save(path, exif=exif.tobytes(), quality=95)


def save_cut_out(path):
    alpha = np.full(PIXELS.shape[:2], 255, np.uint8)
    alpha[:, :40] = 0
    Image.fromarray(np.dstack([PIXELS * (alpha[..., None] > 0), alpha])).save(path, quality=95)


FORMS = {
    f"plain.{kind}": lambda path: IMAGE.save(path, quality=90) for kind in ("jpg", "png", "webp", "bmp", "heic", "avif")
}
FORMS |= {f"wide.{kind}": save_wide for kind in ("jpg", "png", "webp", "heic")}
FORMS |= {f"sideways.{kind}": save_sideways for kind in ("jpg", "png", "webp", "heic")}
FORMS |= {f"alpha.{kind}": save_cut_out for kind in ("png", "webp")}
FORMS |= {f"cmyk.{kind}": lambda path: IMAGE.convert("CMYK").save(path) for kind in ("jpg", "tif")}
FORMS |= {
    f"deep.{kind}": lambda path: cv2.imwrite(path, PIXELS[..., ::-1].astype(np.uint16) * 257) for kind in ("png", "tif")
}
FORMS |= {
    "plain.tif": lambda path: IMAGE.save(path, compression="tiff_lzw"),
    "wide.tif": lambda path: wide_gamut()[0].save(path, icc_profile=wide_gamut()[1]),
    "sideways.tif": lambda path: IMAGE.rotate(90, expand=True).save(path, tiffinfo={0x0112: 6}),
    "misnamed.JPG": lambda path: IMAGE.save(path, "PNG"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_tone(name, tmp_path):
    FORMS[name](tmp_path / name)
    assert np.abs(read_photo(tmp_path / name) - PIXELS.astype(int))[:, 50:].mean() < 3.5
    assert facealbedo.tone(tmp_path / name).ita == pytest.approx(facealbedo.tone(PIXELS).ita, abs=2)


def save_tagged(path, pixels, primaries, transfer):
    Image.fromarray(pixels).save(path, quality=100, color_primaries=primaries, transfer_characteristics=transfer)
    before, after = path.read_bytes().split(b"nclx", 1)  # Pillow has no option for an AVIF's tags
    path.write_bytes(before + b"nclx" + struct.pack(">HH", primaries, transfer) + after[4:])
    return path


def test_an_avifs_gamut_is_converted(tmp_path):
    path = save_tagged(tmp_path / "p3.avif", np.full((16, 16, 3), (200, 150, 120), np.uint8), 12, 13)
    loaded = Image.open(path)
    loaded.load()
    for source in path, Image.open(io.BytesIO(path.read_bytes())), loaded:
        assert read_photo(source)[0, 0].tolist() == pytest.approx([209, 148, 115], abs=2)


@pytest.mark.parametrize("transfer", [16, 18], ids=["PQ", "HLG"])
@pytest.mark.parametrize("kind", ["heic", "avif"])
def test_an_hdr_photo_gives_the_tone_of_a_standard_one(as_hdr, kind, transfer, tmp_path):
    pixels = np.hstack([astronaut(), astronaut()[:, :40]])  # more than one tile of the tone mapper
    path = save_tagged(tmp_path / f"hdr.{kind}", np.uint8(np.rint(255 * as_hdr(pixels, transfer))), 9, transfer)
    assert np.abs(read_photo(path) - pixels.astype(int)).mean() < 3.5
    assert facealbedo.tone(path).ita == pytest.approx(facealbedo.tone(pixels).ita, abs=2)


@pytest.mark.parametrize("name", ["grey.png", "grey.pgm"])
def test_deep_grey_is_scaled_not_clipped(name, tmp_path):
    cv2.imwrite(tmp_path / name, np.full((4, 4), 100 * 257, np.uint16))
    assert (read_photo(tmp_path / name) == 100).all()


@pytest.mark.parametrize(
    "source", [IMAGE, PIXELS / 255, PIXELS.astype(np.uint16) * 257, np.asarray(IMAGE.convert("RGBA"))]
)
def test_images_and_arrays(source):
    assert (read_photo(source) == PIXELS).all()


@pytest.mark.parametrize("source", [PIXELS.transpose(2, 0, 1), PIXELS * 1.0, PIXELS[:0], np.full((4, 4), np.nan), None])
def test_ambiguous_arrays_are_refused(source):
    with pytest.raises(PhotoError, match="expected"):
        read_photo(source)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF"])
@pytest.mark.filterwarnings("error")
@given(share=st.floats(0, 0.9))
def test_truncated_files_are_refused(kind, share, tmp_path_factory):
    IMAGE.reduce(8).save(content := io.BytesIO(), kind)
    path = tmp_path_factory.getbasetemp() / "truncated"
    path.write_bytes(content.getvalue()[: int(share * content.tell())])
    with pytest.raises(PhotoError) as caught:
        read_photo(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("side", "cause"), [(16_000, "limit of 250 megapixels"), (14_500, "truncated")])
def test_pixel_limit_is_ours_and_read_from_the_header(side, cause, tmp_path):
    Image.new("1", (1, 1)).save(content := io.BytesIO(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content.getvalue()[24:29]
    (tmp_path / "huge.png").write_bytes(
        content.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + content.getvalue()[33:]
    )
    limit = Image.MAX_IMAGE_PIXELS
    with pytest.raises(PhotoError, match=cause):
        read_photo(tmp_path / "huge.png")
    assert limit == Image.MAX_IMAGE_PIXELS


def test_folders_skip_hidden_and_other_files(tmp_path):
    (tmp_path / "trip").mkdir()
    for name in "trip/A.JPG", "trip/._A.JPG", "notes.txt":
        (tmp_path / name).touch()
    assert find_photos(tmp_path) == [tmp_path / "trip/A.JPG"]
