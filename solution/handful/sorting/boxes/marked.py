"""The boxes that the labelling page keeps in one cell of an image's row.

They are in fractions of the upright image, so they also fit the smaller copy that outlasts a card.
"""

from collections.abc import Iterable
from typing import NamedTuple

from handful_data.errors import InputError
from handful_data.files import Files
from handful_data.tables.label_table import OF_NO_CLASS, LabelTable
from handful_data.tables.sheets import line_of, reader_of
from handful_data.terminal import printable_logger
from handful_data.text import tidy
from .box import Box
from .listed import BoxFile, ListedBox, ListedImage, numbers_in

_BETWEEN_BOXES, _DECIMALS = "|", 5

log = printable_logger(__name__)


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


def read_marked(files: Files, table: LabelTable) -> BoxFile | None:
    """None if no row has any. Images of no class are listed too, as having nothing in them."""
    entries = table.entries() if table.column("boxes") is not None else []
    if not any(entry.boxes for entry in entries):
        return None
    entries = [own for own in entries if own.boxes or (own.aside == OF_NO_CLASS and not own.label)]
    pairs = table.by_content([own for own in entries if own.checksum], ())
    images = []
    for entry, name in [*pairs, *((own, own.path) for own in entries if not own.checksum)]:
        where = f"{table.where}, line {entry.row.line}"
        boxes = [Box(*own[:4], own.label or None) for own in marked_in(entry.boxes, where)]
        images.append(ListedImage(where, [name], [ListedBox(where, box) for box in boxes]))
    for note in dict.fromkeys(table.notes):
        log.warning(note)
    return BoxFile("the labelling page", files, table.name, images, True, True)
