"""Marks: what a person has said of an image on the page."""

from pathlib import Path
from typing import Any, NamedTuple

from handful.sorting.images.items import as_handful_error
from handful.sorting.images.labels import NO_CLASS, NoClass
from handful_data.tables.label_table import OF_NO_CLASS, Entry
from handful_data.tables.marked import REJECTED, Marked, cell_of, marked_in
from handful_data.tables.sheets import line_of, reader_of
from handful_data.text import tidy

_BETWEEN_NAMES = "|"


class Mark(NamedTuple):
    """An image's class, or why it is set aside."""

    label: str = ""
    aside: str = ""

    @property
    def taught(self) -> str:
        """The label of the example that it makes of its image, if it makes one."""
        return NO_CLASS if self == NONE else self.label

    @property
    def title(self) -> str:
        return self.label or TITLES.get(self, "")


OPEN, NONE, SKIPPED = Mark(), Mark(aside=OF_NO_CLASS), Mark(aside="skipped")
TITLES = {NONE: REJECTED, SKIPPED: "Skipped"}


class Said(NamedTuple):
    """All that has been said of an image."""

    mark: Mark = OPEN
    rejected: tuple[Mark, ...] = ()
    """What it is not."""
    is_confirmed: bool = False
    """Whether its label looked wrong, and is right."""
    boxes: tuple[Marked, ...] = ()
    """They stay, whatever becomes of its label."""

    def marked(self, mark: Mark) -> "Said":
        if mark == OPEN:
            return Said(boxes=self.boxes)
        rejected = tuple(own for own in self.rejected if own != mark)
        return Said(mark, rejected, self.is_confirmed and mark == self.mark, self.boxes)

    def rejecting(self, mark: Mark, is_rejected: bool) -> "Said":
        rejected = {*self.rejected, mark} if is_rejected else set(self.rejected) - {mark}
        own = self.marked(OPEN) if self.mark in rejected else self
        return own._replace(rejected=tuple(sorted(rejected)))

    def renamed(self, old: Mark, new: Mark) -> "Said":
        """`new` is `OPEN` if the class is deleted."""
        mark = new if self.mark == old else self.mark
        rejected = {new if own == old else own for own in self.rejected} - {OPEN, mark}
        boxes = tuple(
            b._replace(label=new.label) if b.label == old.label else b for b in self.boxes
        )
        return Said(mark, tuple(sorted(rejected)), self.is_confirmed and mark != OPEN, boxes)

    def cells(self) -> dict[str, str]:
        return {
            "label": self.mark.label,
            "aside": self.mark.aside,
            "rejected": line_of((own.title for own in self.rejected), _BETWEEN_NAMES, ""),
            "confirmed": "yes" * self.is_confirmed,
            "boxes": cell_of(self.boxes),
        }


NOTHING = Said()


def said_in(entry: Entry, table: Path) -> Said:
    aside = Mark(aside=entry.aside)
    mark = Mark(entry.label) if entry.label else aside if aside in TITLES else OPEN
    rejected = set[Mark]()
    for names in reader_of(entry.rejected.splitlines(), _BETWEEN_NAMES) if entry.rejected else ():
        rejected |= {NONE if name == TITLES[NONE] else Mark(name) for name in map(tidy, names)}
    is_confirmed = mark != OPEN and entry.confirmed.casefold() not in ("", "no", "false", "0")
    boxes: tuple[Marked, ...] = ()
    if entry.boxes:
        with as_handful_error():
            boxes = marked_in(entry.boxes, f"{table}, line {entry.row.line}")
    return Said(mark, tuple(sorted(rejected - {OPEN, mark})), is_confirmed, boxes)


def mark_for(label: Any) -> Mark:
    return NONE if isinstance(label, NoClass) else Mark(str(label))
