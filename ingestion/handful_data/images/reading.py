"""Decodes image files to RGB, and resizes them."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from handful_data.errors import InputError, StackError, UnreadableImageError
from handful_data.files import MAX_FILE_BYTES, Files
from .cicp import nclx_in
from .colour import EXIF_ERRORS, orientation_in, to_rgb
from .formats import HEIF_BRANDS, TIFF_SIGNATURES, why_unsupported
from .png import PngStrips, can_stream, without_huge_notes
from .rasters import Decoding, Raster, Sample, join_strips

T = TypeVar("T")

MAX_PIXELS = 256_000_000
"""Above a phone's 200 megapixels."""
_KEPT_PIXELS = 4_000_000  # Of an image that is bound for an encoder.
_LARGE_BYTES = 64 << 20
_one_large_image = threading.Lock()
_SAMPLED_IMAGES = 48
_HEADER_BYTES = 4096

# Pillow knows many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "PPM", "HEIF", "AVIF")

# Takes an RGB image and a side; gives [side, side, 3] in 0..255, as uint8 or float32.
Resize = Callable[[Image.Image, int], NDArray[Any]]


class Header(NamedTuple):
    """An image's size once it is upright, and when its camera says that it was taken."""

    width: int
    height: int
    taken: datetime | None
    orientation: int = 1
    """EXIF's, from 1 to 8."""


def read_image(
    files: Files, name: str, side: int | None = None, decoding: Decoding | None = None
) -> Image.Image:
    """Decode to RGB. A large image that will be resized to `side` may come out reduced."""
    decoding, most = decoding or Decoding(), _KEPT_PIXELS if side else math.inf
    with _opened(files, name, side, decoding) as (stored, file):
        if isinstance(stored, Raster):
            return to_rgb(stored.to_image(decoding, most))
        if stored.width * stored.height < 4 * most:
            return to_rgb(stored)

        def crop(top: int, bottom: int) -> Image.Image:
            return stored.crop((0, top, stored.width, bottom))

        strips = PngStrips(file, stored) if can_stream(stored) else crop
        return to_rgb(join_strips(stored.size, strips, most, stored.info))


def read_header(files: Files, name: str, decoding: Decoding) -> Header:
    with _opened(files, name, None, decoding) as (stored, _):
        (width, height), taken, exif, orientation = stored.size, None, Image.Exif(), 1
        with suppress(*EXIF_ERRORS):
            exif.load(stored.info.get("exif", b""))
            if (orientation := orientation_in(exif.get(ExifTags.Base.Orientation))) >= 5:
                width, height = height, width
            text = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            text = text or exif.get(ExifTags.Base.DateTime, "")
            taken = datetime.fromisoformat(str(text)[:19].replace(":", "-", 2))
        return Header(width, height, taken, orientation)


def read_sample(files: Files, name: str, decoding: Decoding) -> Sample | None:
    """None if the image has only 8 bits."""
    with _opened(files, name, 1, decoding) as (stored, _):
        return stored.sample() if isinstance(stored, Raster) else None


def fit_decoding(
    decoding: Decoding, images: Sequence[T], sample: Callable[[T, Decoding], Sample | None]
) -> Decoding:
    """Choose the ranges by an even spread of the `images`. A stack among them is an error."""

    def samples() -> Iterator[Sample | None]:
        for image in spread_of(images):
            try:
                yield sample(image, decoding)
            except StackError as error:
                raise InputError(f"{error}.") from error
            except UnreadableImageError:
                continue  # It is reported when it is read in earnest.

    return decoding.fitted(samples())


def spread_of(images: Sequence[T]) -> Sequence[T]:
    """Enough of them to choose how all are read."""
    return images[:: max(1, math.ceil(len(images) / _SAMPLED_IMAGES))]


def decoding_threads() -> int:
    return min(8, os.cpu_count() or 1)


@contextmanager
def _opened(
    files: Files, name: str, side: int | None, decoding: Decoding
) -> Iterator[tuple[Image.Image | Raster, IO[bytes]]]:
    """An 8-bit image that is not yet decoded, or any other as a raster, and its open file."""

    def admit(width: int, height: int, size: int) -> None:
        _check_pixels(width, height)
        if size > MAX_FILE_BYTES:
            limit = f"the limit is {MAX_FILE_BYTES >> 20} MiB"
            raise ValueError(f"it would decode to {size >> 20} MiB, and {limit}")
        if size > _LARGE_BYTES:
            stack.enter_context(_one_large_image)

    try:
        if reason := why_unsupported(files, name):
            raise ValueError(reason)
        with ExitStack() as stack:
            file = stack.enter_context(files.open(name))
            start = file.read(_HEADER_BYTES)
            file.seek(0)
            if start.startswith(TIFF_SIGNATURES):
                from .tiff import read_tiff  # Most runs need neither it nor its libraries.

                yield _by_high_byte(read_tiff(file, decoding, admit), decoding), file
                return
            file = without_huge_notes(file) if start.startswith(b"\x89PNG") else file
            image = _open(file, start)
            stack.callback(image.close)  # Frees its pixels before the next large image has a turn.
            _check_pixels(*image.size)
            if image.format == "AVIF":
                image.info["nclx_profile"] = nclx_in(start)
            if side and image.format in ("JPEG", "MPO"):  # In a HEIC, it would take the thumbnail.
                image.draft(None, (2 * side, 2 * side))
            is_deep_png, pixels = image.format == "PNG" and start[24] == 16, math.prod(image.size)
            admit(*image.size, pixels * (2 * len(image.getbands()) if is_deep_png else 4))
            if is_deep_png:  # Pillow would keep only 8 bits of colour.
                from imagecodecs import png_decode

                file.seek(0)
                yield _by_high_byte(Raster.of(png_decode(file.read()), image.info), decoding), file
            else:
                yield (Raster.of(np.asarray(image)) if image.mode[0] in "IF" else image), file
    except Exception as error:  # Decoders raise many unrelated types on damaged files.
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        kind = StackError if isinstance(error, StackError) else UnreadableImageError
        raise kind(f"Cannot read {files.path / name}: {cause}") from error


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        limit = f"the limit is {MAX_PIXELS // 10**6} megapixels"
        raise ValueError(f"it has {width} by {height} pixels, and {limit}")


def _by_high_byte(raster: Raster, decoding: Decoding) -> Raster:
    """`Decoding.by_brightest` reads only that of a file's 16-bit colour."""
    is_colour = raster.mode == "RGB" and raster.values.dtype == np.uint16
    if is_colour and decoding.by_brightest and not decoding.ranges:
        return replace(raster, values=(raster.values >> 8).astype(np.uint8))
    return raster


def _open(file: IO[bytes], start: bytes) -> Image.Image:
    """Like `Image.open`, whose lower limit on pixels can be changed only for the whole process."""
    if start[4:12] in HEIF_BRANDS and not _has_heif():
        raise ValueError("HEIC needs the `heic` extra, which installs pillow-heif")
    problem = "it is not an image" if start else "it is empty"
    for load_plugins in (Image.preinit, Image.init):
        load_plugins()
        for factory, accept in (Image.OPEN[own] for own in _FORMATS if own in Image.OPEN):
            if accept is not None and accept(start[:16]) is True:
                try:
                    file.seek(0)
                    return factory(file, "")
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
