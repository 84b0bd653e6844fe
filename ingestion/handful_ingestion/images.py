"""Decoding and resizing."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif")

# Takes an RGB image and a side; gives [side, side, 3] in 0..255, as uint8 or float32.
Resize = Callable[[Image.Image, int], NDArray[Any]]


def decode_image(raw: bytes) -> Image.Image:
    """An upright 8-bit RGB image. Transparent areas become white."""
    with Image.open(io.BytesIO(raw)) as stored:
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):
        image = _narrow_grey(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _narrow_grey(image: Image.Image) -> Image.Image:
    # Pillow's own conversion clips at 255. Files do not record how many of 16 bits are in use.
    values = np.asarray(image).clip(0, 65535)
    white = next(top for top in (255, 4095, 65535) if values.max() <= top)
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def resize_smooth(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """Pillow's antialiased bilinear resize."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))


def resize_aligned(image: Image.Image, side: int) -> NDArray[Any]:
    """Bilinear with aligned corners and no antialiasing, as 2020 and 2021 resize."""
    pixels = np.asarray(image)
    for axis in (0, 1):
        length = pixels.shape[axis]
        if length != side:
            positions = np.linspace(0, length - 1, side)
            before = positions.astype(int)
            after = np.minimum(before + 1, length - 1)
            share = np.expand_dims((positions - before).astype(np.float32), (1 - axis, 2))
            pixels = pixels.take(before, axis) * (1 - share) + pixels.take(after, axis) * share
    return pixels
