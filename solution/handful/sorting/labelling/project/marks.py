"""Marks: what a person has said of an image on the page."""

from typing import Any, NamedTuple

from handful.sorting.images.labels import NO_CLASS, NoClass
from handful_data.tables.label_table import OF_NO_CLASS, Entry


class Mark(NamedTuple):
    """An image's class, or why it is set aside."""

    label: str = ""
    aside: str = ""

    @property
    def taught(self) -> str:
        """The label of the example that it makes of its image, if it makes one."""
        return NO_CLASS if self == NONE else self.label


OPEN, NONE, SKIPPED = Mark(), Mark(aside=OF_NO_CLASS), Mark(aside="skipped")


def mark_in(entry: Entry) -> Mark:
    aside = Mark(aside=entry.aside)
    return Mark(entry.label) if entry.label else aside if aside in (NONE, SKIPPED) else OPEN


def mark_for(label: Any) -> Mark:
    return NONE if isinstance(label, NoClass) else Mark(str(label))
