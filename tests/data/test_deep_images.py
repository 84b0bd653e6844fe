"""Scientific images: floats, 16 bits, channels and stacks."""

import io
import itertools

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from handful_data.datasets import read_dataset
from handful_data.errors import InputError, StackError, UnreadableImageError
from handful_data.images.contrast import shared_range, to_bytes
from handful_data.images.rasters import Decoding
from image_files import decoded, distance, encoded, tiff

RANDOM = np.random.default_rng(0)
# Frames of one camera: a dark one, a bright one, and one with everything.
FRAMES = [RANDOM.integers(*ends, (64, 80)) for ends in ((0, 60), (180, 256), (0, 256))]
COLOUR = RANDOM.integers(0, 256, (20, 30, 3), np.uint8)
PLANES = np.moveaxis(COLOUR, 2, 0)


def marked(values, mark, count):
    values.flat[:count] = mark
    return values


CAMERAS = {
    "kelvin": lambda grey: tiff((290 + grey / 12).astype(np.float32)),
    "decibels": lambda grey: tiff(grey / 8 - 40),
    "tiny": lambda grey: tiff((grey * 1e-9).astype(np.float32)),
    "huge": lambda grey: tiff(grey * 1e12 + 1e15, bigtiff=True),
    "nan": lambda grey: tiff(marked(marked(grey / 3, np.inf, 20), np.nan, 10)),
    "no data": lambda grey: tiff(marked(grey / 255, -9999, 30), compression="zlib"),
    "signed": lambda grey: tiff((grey * 8 - 1000).astype(np.int16), byteorder=">"),
    "narrow": lambda grey: encoded(Image.fromarray((7460 + grey).astype(np.uint16))),
    "hot pixels": lambda grey: tiff(marked((130 + grey).astype(np.uint16), 65535, 20)),
    "10 in 48": lambda grey: imagecodecs.png_encode(np.dstack([4 * grey] * 3).astype(np.uint16)),
    "12 in 48": lambda grey: tiff(np.dstack([16 * grey] * 3).astype(np.uint16), compression="lzw"),
    "complex": lambda grey: tiff((grey * 1j).astype(np.complex64)),
    "pgm": lambda grey: encoded(Image.fromarray((9000 + grey).astype(np.uint16)), "PPM"),
}


def dataset_of(folder, files):
    for number, raw in enumerate(files):
        (folder / str(number)).mkdir()
        (folder / str(number) / "frame.tif").write_bytes(raw)
    return read_dataset(folder)


@pytest.mark.parametrize("save", CAMERAS.values(), ids=CAMERAS)
def test_frames_of_one_camera_keep_their_contrast_and_stay_comparable(tmp_path, save):
    dataset = dataset_of(tmp_path, map(save, FRAMES))
    for (name,), grey in zip(dataset.classes.values(), FRAMES, strict=True):
        assert distance(dataset.image(name).getchannel(1), grey) < 2


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_any_offset_and_gain_leave_a_quarter_of_the_contrast_at_least(offset, gain):
    values = offset + gain * FRAMES[2][..., None]
    assert np.ptp(to_bytes(values, [shared_range([values])])) >= 63


def test_one_spoilt_frame_does_not_flatten_the_others():
    frames = [7000 + FRAMES[2]] * 7 + [250 * FRAMES[2]]
    assert shared_range(frames) == (7000, 7255)


@pytest.mark.parametrize("white", [255, 1023, 4095, 65535])
def test_with_no_range_to_share_an_image_is_scaled_by_its_depth(white):
    values = marked(np.rint(FRAMES[2] * (white / 255)).astype(np.uint16), 65535, 1)
    assert distance(decoded(encoded(Image.fromarray(values))).getchannel(0), FRAMES[2]) < 0.1


def test_a_range_that_is_given_is_used_and_format_1_keeps_its_rule():
    raw = tiff(np.array([[100, 120, 300, 1023]], np.uint16))
    for decoding, expected in [
        (Decoding([(100, 200)]), [0, 51, 255, 255]),
        (Decoding(by_brightest=True), [6, 7, 19, 64]),
    ]:
        assert np.asarray(decoded(raw, None, decoding))[0, :, 0].tolist() == expected
    colour = imagecodecs.png_encode(COLOUR.astype(np.uint16) * 4)
    assert distance(decoded(colour, None, Decoding(by_brightest=True)), COLOUR >> 6) == 0


def pages(planes):
    first, *rest = map(Image.fromarray, planes)
    return encoded(first, "TIFF", save_all=True, append_images=rest)


def with_thumbnail():
    with tifffile.TiffWriter(raw := io.BytesIO()) as writer:
        writer.write(COLOUR[::4, ::4], photometric="rgb")
        writer.write(COLOUR, photometric="rgb")
    return raw.getvalue()


@pytest.mark.parametrize(
    "raw",
    [
        tiff(PLANES, imagej=True, metadata={"axes": "CYX"}),
        tiff(PLANES, ome=True, photometric="minisblack", metadata={"axes": "CYX"}),
        tiff(PLANES, photometric="minisblack"),
        tiff(PLANES, photometric="rgb", planarconfig="separate"),
        tiff(COLOUR, photometric="minisblack", planarconfig="contig"),
        tiff(COLOUR, bigtiff=True, tile=(16, 16), compression="zstd"),
        tiff(np.dstack([255 - COLOUR, 0 * PLANES[0]]), photometric="separated"),
        tiff(np.dstack([COLOUR, 0 * PLANES[0] + 255]), extrasamples=["assocalpha"]),
        pages(PLANES),
        with_thumbnail(),
    ],
    ids=itertools.count(),
)
def test_channels_are_colours_however_a_tiff_stores_them(raw):
    assert distance(decoded(raw), COLOUR) == 0


@pytest.mark.parametrize("mode", ["P", "1", "LA", "YCbCr", "LAB"])
def test_a_tiff_in_any_colour_space_looks_as_it_should(mode):
    stored = Image.fromarray(COLOUR).convert(mode)
    assert distance(decoded(encoded(stored, "TIFF")), stored.convert("RGB")) < 1


def test_a_tiff_whose_zero_is_white_is_inverted():
    assert (
        distance(decoded(tiff(255 - PLANES[0], photometric="miniswhite")).split()[0], PLANES[0])
        == 0
    )


def test_a_dim_stain_shows_beside_a_bright_one_and_a_fourth_is_yellow(tmp_path):
    stains = np.stack([200 * FRAMES[2], 100 + FRAMES[2]]).astype(np.uint16)
    dataset = dataset_of(tmp_path, [tiff(stains, imagej=True, metadata={"axes": "CYX"})] * 2)
    assert distance(dataset.image("0/frame.tif").getchannel(1), FRAMES[2]) < 1
    four = np.concatenate([0 * PLANES, PLANES[:1]])
    image = decoded(tiff(four, imagej=True, metadata={"axes": "CYX"}))
    assert distance(image, np.dstack([PLANES[0], PLANES[0], 0 * PLANES[0]])) == 0


@pytest.mark.parametrize(
    ("stack", "raw"),
    [
        (PLANES, tiff(PLANES, imagej=True, metadata={"axes": "ZYX"})),
        (np.tile(PLANES, (2, 1, 1)), pages(np.tile(PLANES, (2, 1, 1)))),
        (np.stack([COLOUR, ~COLOUR]), pages([COLOUR, ~COLOUR])),
    ],
    ids=["depths", "many", "colour"],
)
def test_any_other_stack_needs_a_page(tmp_path, stack, raw):
    for page in (None, len(stack) + 1):
        with pytest.raises(StackError, match=f"stack of {len(stack)} pages.*--page max"):
            decoded(raw, None, Decoding(page=page))
    for page, expected in ((2, stack[1]), ("max", stack.max(axis=0))):
        assert distance(decoded(raw, None, Decoding(page=page)), np.atleast_3d(expected)) == 0
    with pytest.raises(InputError, match="--page") as refusal:
        dataset_of(tmp_path, [raw] * 2).image("0/frame.tif")
    assert not isinstance(refusal.value, UnreadableImageError)  # Which would only be skipped.


def test_a_tiff_has_the_same_limit_on_pixels_as_any_image():
    def blank(height, width, dtype=np.uint8):
        tile = imagecodecs.zlib_encode(np.zeros((1024, 1024), dtype))
        shape = {"shape": (height, width), "dtype": dtype, "tile": (1024, 1024)}
        return tiff(itertools.repeat(tile), **shape, compression="zlib")

    assert decoded(blank(12_000, 15_000), 224).size == (2500, 2000)
    with pytest.raises(UnreadableImageError, match="limit is 256 megapixels"):
        decoded(blank(17_000, 16_000))
    with pytest.raises(UnreadableImageError, match="decode to 1373 MiB, and the limit is 1024"):
        decoded(blank(12_000, 15_000, np.float64))
