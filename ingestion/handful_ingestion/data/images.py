"""Recognises image files, decodes them to RGB and resizes them."""

import io
import os
import posixpath
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from ..errors import UnreadableImageError
from .files import Files

MAX_PIXELS = 256_000_000
"""Above a phone's 200 megapixels."""

# Pillow knows many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "HEIF", "AVIF")
_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"}
_SUFFIXES |= {".ppm", ".pgm", ".pbm", ".avif", ".heic", ".heif"}
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_HEIF_BRANDS = (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypmsf1")
# Many of these begin like TIFF files, but Pillow would read only their thumbnails.
_CAMERA_RAW = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".srw"}

# Takes an RGB image and a side; gives [side, side, 3] in 0..255, as uint8 or float32.
Resize = Callable[[Image.Image, int], NDArray[Any]]


def is_image(files: Files, name: str) -> bool:
    """Whether a file is an image, by its extension or failing that by its first bytes."""
    suffix = posixpath.splitext(name)[1].lower()
    if suffix in _SUFFIXES | _CAMERA_RAW:
        return True
    start = files.peek(name, 12)
    bitmap = start[:2] == b"BM" and start[6:10] == bytes(4)
    return (
        start.startswith(_SIGNATURES) or start[8:] == b"WEBP" or start[4:] in _HEIF_BRANDS or bitmap
    )


def read_image(files: Files, name: str, side: int | None = None) -> Image.Image:
    try:
        if posixpath.splitext(name)[1].lower() in _CAMERA_RAW:
            raise ValueError("camera raw files are not supported")
        return decode_image(files.read(name), side)
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImageError(f"Cannot read {files.path / name}: {cause}") from error


def decoding_threads() -> int:
    return min(8, os.cpu_count() or 1)


def decode_image(raw: bytes, side: int | None = None) -> Image.Image:
    """Decode to RGB. A large JPEG that will be resized to `side` is decoded at reduced size."""
    with _open(raw) as stored:
        if stored.width * stored.height > MAX_PIXELS:
            size = f"{stored.width} by {stored.height} pixels"
            raise ValueError(f"it has {size}, and the limit is {MAX_PIXELS // 10**6} megapixels")
        if side is not None:
            stored.draft(None, (2 * side, 2 * side))
        return to_rgb(stored)


def _open(raw: bytes) -> Image.Image:
    """Like `Image.open`, whose lower limit on pixels can be changed only for the whole process."""
    if raw[4:12] in _HEIF_BRANDS and not _has_heif():
        raise ValueError("HEIC needs the `heic` extra, which installs pillow-heif")
    problem = "it is not an image" if raw else "it is empty"
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for factory, accept in (Image.OPEN[name] for name in _FORMATS if name in Image.OPEN):
            if accept is not None and accept(raw[:16]) is True:
                try:
                    return factory(io.BytesIO(raw), "")
                except SyntaxError as error:  # HEIC and AVIF files can begin alike.
                    problem = f"it is damaged ({error})"
    raise ValueError(problem)


@cache
def _has_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


def to_rgb(image: Image.Image) -> Image.Image:
    """An upright 8-bit RGB image. Transparent areas become white."""
    image.load()
    with suppress(SyntaxError, TypeError, ValueError, struct.error):  # Only the EXIF is damaged.
        image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":
        # Pillow's own conversion clips at 255.
        image = Image.fromarray(to_bytes(np.nan_to_num(np.asarray(image))))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def to_bytes(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale pixels of unknown range to uint8, guessing the white level from the brightest."""
    brightest = values.max()
    if values.dtype.kind in "bf":  # Resizing may have overshot a little.
        white = next((top for top in (1, 255, 4095) if brightest <= 2 * top), 65535)
    else:
        white = next((top for top in (255, 4095) if brightest <= top), 65535)
    return np.asarray(np.rint(values * (255 / white)).clip(0, 255), np.uint8)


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
