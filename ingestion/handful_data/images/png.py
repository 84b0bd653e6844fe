"""Decodes a huge colour PNG a strip at a time. Pillow would hold all of it, at 4 bytes a pixel."""

import struct
import zlib
from collections.abc import Iterator
from typing import IO

from PIL import Image

_BLOCK = 1 << 16


def can_stream(image: Image.Image) -> bool:
    """Of an image with 8 bits a channel at most."""
    is_plain = image.format == "PNG" and not image.info.get("interlace")
    return is_plain and image.mode in ("LA", "RGB", "RGBA")


class PngStrips:
    """Gives the rows from `top` to `bottom`, and must be asked for them in order."""

    def __init__(self, file: IO[bytes], image: Image.Image) -> None:
        self._image, self._blocks, self._inflater = image, _pixel_data(file), zlib.decompressobj()
        self._last_row = bytes(image.width * len(image.mode))

    def __call__(self, top: int, bottom: int) -> Image.Image:
        # A row is stored as a filter's number and its differences from the row above.
        rows = b"\0" + self._last_row + self._read((bottom - top) * (1 + len(self._last_row)))
        mode, size = self._image.mode, (self._image.width, 1 + bottom - top)
        strip = Image.frombytes(mode, size, zlib.compress(rows, 0), "zip", mode)
        strip.info = self._image.info
        self._last_row = strip.crop((0, size[1] - 1, *size)).tobytes()
        return strip.crop((0, 1, *size))

    def _read(self, count: int) -> bytearray:
        data = bytearray()
        while len(data) < count:
            block = self._inflater.unconsumed_tail or next(self._blocks, b"")
            data += (more := self._inflater.decompress(block, count - len(data)))
            if not (block or more):
                raise ValueError("it is cut short")
        return data


def _pixel_data(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(8)
    while len(header := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        end = file.tell() + length
        while kind == b"IDAT" and (block := file.read(min(_BLOCK, end - file.tell()))):
            yield block
        file.seek(end + 4)  # Past its checksum.
