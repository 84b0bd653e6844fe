"""Parts of images. A frame's parts are read one after another, so they share its decoding."""

import hashlib
import threading
from functools import lru_cache
from typing import NamedTuple

from PIL import Image

from handful.core.files import Stamp, stamp_of
from handful_data.files import Files
from handful_data.images.rasters import Decoding
from handful_data.images.reading import read_image
from handful_data.tables.checksums import digest_of

_SHARED_DIGITS = 8


class Crop(NamedTuple):
    """Whole pixels of an upright image."""

    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        """As a media fragment, which follows the image's name."""
        return f"#xywh={','.join(map(str, self))}"

    def digest(self, whole: str) -> str:
        """It starts as the image's does, so that sorting keeps a frame's parts together."""
        own = hashlib.sha256(f"{whole}{self}".encode()).hexdigest()
        return whole and whole[:_SHARED_DIGITS] + own[_SHARED_DIGITS:]

    def of(self, image: Image.Image, scale: float = 1) -> Image.Image:
        """`scale` is that by which the image has been reduced."""
        x, y, width, height = (round(own * scale) for own in self)
        return image.crop((x, y, x + max(1, width), y + max(1, height)))


def frame_digest(files: Files, name: str) -> str:
    return _digest(files, name, stamp_of(files.path / name))


def frame_image(files: Files, name: str, decoding: Decoding) -> Image.Image:
    """At its full size. It is shared, and must not be changed."""
    with _turns:
        slot = _slot(files, name, decoding, stamp_of(files.path / name))
    with slot.lock:
        slot.image = slot.image or read_image(files, name, None, decoding)
        return slot.image


class _Slot:
    """One thread decodes a frame, and the others that want it wait."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.image: Image.Image | None = None


_turns = threading.Lock()


@lru_cache(2)
def _slot(files: Files, name: str, decoding: Decoding, stamp: Stamp) -> _Slot:
    return _Slot()


@lru_cache(64)
def _digest(files: Files, name: str, stamp: Stamp) -> str:
    return digest_of(files, name)
