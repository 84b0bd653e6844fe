"""Image files as people have them."""

import struct
import zipfile
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms

from handful_data.datasets import read_dataset
from handful_data.errors import UnreadableImageError
from handful_data.files import Folder, open_files
from handful_data.images.reading import read_image, resize_smooth
from image_files import decoded as decode_image
from image_files import distance, encoded

ROWS, COLUMNS = np.indices((48, 64))
PHOTO = Image.fromarray(np.stack([5 * ROWS, 4 * COLUMNS, 2 * (ROWS + COLUMNS)], 2).astype(np.uint8))
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8))
# For each EXIF orientation, how a camera stores the upright image.
STORED = [None, "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM"]
STORED += ["TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "HEIF"])
def test_every_format_is_read_whatever_its_extension(tmp_path, form):
    (tmp_path / "class").mkdir()
    for name in ("a.JPG", "b.png", "c.dat", "d"):
        (tmp_path / "class" / name).write_bytes(encoded(PHOTO, form))
    (tmp_path / "class" / "notes.txt").write_text("BMW photos")
    dataset = read_dataset(tmp_path)
    assert [distance(dataset.image(n), PHOTO) < 5 for n in dataset.classes["class"]] == [True] * 4


@pytest.mark.parametrize(
    ("mode", "form"),
    [("L", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("1", "TIFF"), ("CMYK", "JPEG"), ("F", "TIFF")],
)
def test_every_colour_mode_becomes_rgb(mode, form):
    stored = PHOTO.convert(mode)
    assert distance(decode_image(encoded(stored, form)), stored.convert("RGB")) < 2


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_put_upright(form, orientation):
    turn, exif = STORED[orientation - 1], Image.Exif()
    exif[0x0112] = orientation
    stored = PHOTO.transpose(Image.Transpose[turn]) if turn else PHOTO
    assert distance(decode_image(encoded(stored, form, exif=exif)), PHOTO) < 3


def test_damaged_exif_does_not_cost_the_photo():
    assert distance(decode_image(encoded(PHOTO, "PNG", exif=b"Exif\0\0nonsense")), PHOTO) == 0


def test_a_large_photo_is_decoded_small_and_looks_the_same():
    raw = encoded(PHOTO.resize((2400, 1800)), "JPEG")
    small, whole = decode_image(raw, 224), decode_image(raw)
    assert small.size == (600, 450)
    assert distance(resize_smooth(small, 224), resize_smooth(whole, 224)) < 1


def test_the_limit_on_pixels_is_above_a_camera_and_refuses_from_the_header():
    def claiming(width, height):
        raw = encoded(PHOTO, "PNG")
        header = b"IHDR" + struct.pack(">II", width, height) + raw[24:29]
        return raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:]

    with pytest.raises(UnreadableImageError, match="limit is 256 megapixels"):
        decode_image(claiming(60_000, 60_000))
    phone = encoded(Image.new("L", (16_320, 12_240)), "JPEG")
    assert decode_image(phone, 224).size == (2040, 1530)


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"]), st.floats(0, 0.9))
def test_a_file_cut_short_is_never_taken_for_an_image(tmp_path_factory, form, share):
    folder, raw = tmp_path_factory.mktemp("cut"), encoded(NOISE, form)
    (folder / "cut").write_bytes(raw[: int(share * len(raw))])
    with pytest.raises(UnreadableImageError, match=r"Cannot read .*cut: \w"):
        read_image(Folder(folder), "cut")


def test_a_zip_keeps_unflagged_accents_and_writes_nothing_outside(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        for name in ("cafXX/1.png", "tea/1.png", "../outside/1.png", "__MACOSX/tea/._1.png"):
            archive.writestr(name, encoded(PHOTO, "PNG"))
    raw = (tmp_path / "data.zip").read_bytes()
    (tmp_path / "data.zip").write_bytes(raw.replace(b"cafXX", "café".encode()))
    assert list(read_dataset(tmp_path / "data.zip").classes) == ["café", "tea"]
    assert not (tmp_path.parent / "outside").exists()


@pytest.mark.parametrize("ink", [0, 230, 255])
def test_a_drawing_in_the_alpha_channel_stays_visible(ink):
    alpha = np.asarray(PHOTO)[..., 1]
    for planes in (1, 3):
        drawing = Image.fromarray(np.dstack([np.full_like(alpha, ink)] * planes + [alpha]))
        expected = alpha * (ink / 255) if ink else 255 - alpha
        assert distance(decode_image(encoded(drawing)).getchannel(0), expected) < 1


def test_an_alpha_channel_left_at_zero_hides_nothing():
    hidden = PHOTO.copy()
    hidden.putalpha(0)
    assert distance(decode_image(encoded(hidden)), PHOTO) == 0
    assert decode_image(encoded(Image.new("RGBA", (1, 1)))).getpixel((0, 0)) == (255, 255, 255)


def profile_with_red_and_blue_swapped():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    return profile.replace("sRGB".encode("utf-16-be"), "BGR!".encode("utf-16-be"))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_an_icc_profile_is_applied_and_a_damaged_one_ignored(form):
    swapped = Image.merge("RGB", PHOTO.split()[::-1])
    raw = encoded(swapped, form, icc_profile=profile_with_red_and_blue_swapped())
    assert distance(decode_image(raw), PHOTO) < 3 < distance(swapped, PHOTO)
    assert distance(decode_image(encoded(PHOTO, form, icc_profile=b"nonsense" * 20)), PHOTO) < 3


def test_a_heic_is_read_from_its_main_image_and_not_its_thumbnail():
    raw = encoded(PHOTO.resize((512, 384)), "HEIF", thumbnails=[128])
    assert decode_image(raw, 16).size == (512, 384)


@pytest.mark.parametrize("mode", ["RGBA", "P", "1", "I;16"])
@pytest.mark.parametrize("form", ["PNG", "TIFF"])
def test_a_huge_image_is_reduced_strip_by_strip_to_the_same_picture(monkeypatch, mode, form):
    large = NOISE.resize((3000, 2001)).convert("L").convert(mode)
    raw = encoded(large, form, compress_level=1)
    whole = decode_image(raw)
    monkeypatch.setattr("handful_data.images.tiff._MOST_IN_MEMORY", 0)
    monkeypatch.setattr("handful_data.images.reading._KEPT_PIXELS", 600_000)
    small = decode_image(raw, 224)
    assert small.size == (1000, 667)
    assert distance(small, whole.reduce(3)) < 0.5
    with pytest.raises(UnreadableImageError):
        decode_image(raw[: len(raw) // 2], 224)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_understates_a_size_is_not_unpacked_beyond_it(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "data.zip", "w", method) as archive:
        archive.writestr("good.png", encoded(PHOTO))
        archive.writestr("zeros.png", bytes(8 << 20))
        archive.getinfo("zeros.png").file_size = 100
    files = open_files(tmp_path / "data.zip")
    assert distance(read_image(files, "good.png"), PHOTO) == 0
    with pytest.raises(UnreadableImageError, match=r"larger than its zip says|Bad CRC"):
        read_image(files, "zeros.png")
