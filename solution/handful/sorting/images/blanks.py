"""Warns of images that come out blank or all alike, which is seldom how they were meant."""

from typing import Self

import numpy as np

from handful.core.arrays import Pixels
from handful_data.terminal import printable_logger

_FAINT = 1.5  # In grey levels.
_FEWEST_ALIKE = 3
_REMEDY = "If they have more than 8 bits or several pages, try --pixel-range or --page."

log = printable_logger(__name__)


def is_blank(pixels: Pixels) -> bool:
    # Most images show their contrast in a few pixels, which spares reading them all.
    return all(part.std(axis=(0, 1)).max() < _FAINT for part in (pixels[::8, ::8], pixels))


class BlankWatch:
    """Sees images of one size as they are read, and warns once, when it is left."""

    def __init__(self) -> None:
        self._seen = self._blank = 0
        self._first_blank = ""
        self._first: Pixels | None = None
        self._alike = True

    def __enter__(self) -> Self:
        return self

    def see(self, name: str, pixels: Pixels | None, blank: bool) -> None:
        """`pixels` is None for an image that is known without being decoded."""
        self._seen += 1
        self._first = pixels if self._first is None else self._first
        if pixels is None or self._first is None:
            self._alike = False
        elif self._alike:
            self._alike = bool(np.subtract(pixels, self._first, dtype=float).std() < _FAINT)
        if blank:
            self._blank, self._first_blank = self._blank + 1, self._first_blank or name

    def __exit__(self, *_: object) -> None:
        if self._blank:
            text = "%d of %d images come out blank, such as %s. %s"
            log.warning(text, self._blank, self._seen, self._first_blank, _REMEDY)
        elif self._alike and self._seen >= _FEWEST_ALIKE:
            log.warning("All %d images come out alike. %s", self._seen, _REMEDY)
