"""The boxes that the labelling page keeps in one cell of an image's row.

They are in fractions of the upright image, so they also fit the smaller copy that outlasts a card.
"""

from collections.abc import Iterable
from typing import NamedTuple

from handful_data.errors import InputError
from handful_data.text import numbers_in, tidy
from .sheets import line_of, reader_of

REJECTED = "None of them"
"""The label of a find that a person has called wrong. No class can have it."""
_BETWEEN_BOXES, _DECIMALS = "|", 5


class Marked(NamedTuple):
    """A box or a point. Its `label` is empty if it has no class."""

    x: float
    y: float
    width: float
    height: float
    label: str

    def rounded(self) -> "Marked":
        """As its cell gives it back."""
        x, y, width, height = (round(own, _DECIMALS) for own in self[:4])
        return Marked(x, y, width, height, self.label)

    @property
    def is_sound(self) -> bool:
        """Whether it lies in its image, and has both sides or neither."""
        is_inside = all(own >= 0 for own in self[:4])
        is_inside &= max(self.x + self.width, self.y + self.height) < 1.001
        return is_inside and bool(self.width) == bool(self.height)


def things_among(boxes: Iterable[Marked]) -> tuple[Marked, ...]:
    return tuple(box for box in boxes if box.label != REJECTED)


def cell_of(boxes: Iterable[Marked]) -> str:
    texts = (" ".join([*(f"{own:.{_DECIMALS}f}" for own in box[:4]), box.label]) for box in boxes)
    return line_of(map(str.rstrip, texts), _BETWEEN_BOXES, "")


def marked_in(cell: str, where: str) -> tuple[Marked, ...]:
    boxes = []
    for text in next(reader_of([cell], _BETWEEN_BOXES), []) if cell else ():
        words = text.split(maxsplit=4)
        x, y, width, height = numbers_in(words[:4], where, 4)
        boxes.append(Marked(x, y, width, height, tidy("".join(words[4:]))))
        if not boxes[-1].is_sound:
            raise InputError(f"{where}: {text!r:.80} is no box in fractions of its image.")
    return tuple(boxes)
