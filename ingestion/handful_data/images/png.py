"""Reads the PNG files that are too much for Pillow: huge ones, and those with huge notes."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from PIL import Image, PngImagePlugin

_BLOCK = 1 << 16
_NOTES = b"tEXt", b"zTXt", b"iTXt", b"iCCP"
_MOST_INFLATION = 1032  # Of deflate.


def without_huge_notes(file: IO[bytes]) -> IO[bytes]:
    """The file, or a copy less the notes for which Pillow would refuse it, such as a long XMP."""
    chunks, limit = list(_chunks(file)), PngImagePlugin.MAX_TEXT_CHUNK

    def is_huge(kind: bytes, start: int, length: int) -> bool:
        if kind not in _NOTES or length * _MOST_INFLATION < limit:
            return False
        file.seek(start)
        note = file.read(min(length, limit)).partition(b"\0")[2]
        packed = note[2:].split(b"\0", 2)[-1] if kind == b"iTXt" else note[1:]
        with suppress(zlib.error):  # It is not packed.
            length = max(length, len(zlib.decompressobj().decompress(packed, limit)))
        return length >= limit

    if not (huge := {chunk for chunk in chunks if is_huge(*chunk)}):
        return file
    file.seek(0)
    (copy := io.BytesIO()).write(file.read(8))
    for _, start, length in (chunk for chunk in chunks if chunk not in huge):
        file.seek(start - 8)
        copy.write(file.read(length + 12))
    return copy


def can_stream(image: Image.Image) -> bool:
    """Of an image with 8 bits a channel at most."""
    is_plain = image.format == "PNG" and not image.info.get("interlace")
    return is_plain and image.mode in ("LA", "RGB", "RGBA")


class PngStrips:
    """Gives the rows from `top` to `bottom`, in order. Pillow would hold them all at once."""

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
    for kind, start, length in _chunks(file):
        while kind == b"IDAT" and (block := file.read(min(_BLOCK, start + length - file.tell()))):
            yield block


def _chunks(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Each one's kind, and the place and length of its data, at which the file then stands."""
    file.seek(8)
    kind = b""
    while kind != b"IEND" and len(header := file.read(8)) == 8:
        length, kind = struct.unpack(">I4s", header)
        if not kind.isalpha():  # It is damaged, as its decoder will say.
            return
        yield kind, (start := file.tell()), length
        file.seek(start + length + 4)  # Past its checksum.
