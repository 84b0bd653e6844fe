"""The changes that can be undone, and the hidden file in which they outlast the server."""

import itertools
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from handful.core.files import writing
from handful_data.tables.checksums import Named
from .catalogue import Catalogue, FileStamp
from .classes import Classes
from .marks import NOTHING, Said
from .rows import Rows

_STEPS = 500


@dataclass(frozen=True)
class Edit:
    """One change. Each pair is of before and after."""

    text: str
    """Such as `labelling 3 images as fox`. Undoing it leaves the text as it is."""
    said: Mapping[int, tuple[Said, Said]]
    classes: tuple[Classes, Classes] | None = None
    renamed: tuple[str | None, str | None] | None = None
    undoes: int | None = None
    is_ours: bool = True
    """Whether it was made in the page."""
    warning: str = ""
    """What to tell of it at each start, until it is undone or dismissed."""


class _Line(BaseModel, defer_build=True):
    revision: int
    text: str
    said: list[tuple[Named, Said, Said]]
    classes: tuple[Classes, Classes] | None
    renamed: tuple[str | None, str | None] | None
    undoes: int | None
    is_ours: bool
    warning: str


class _FirstLine(BaseModel, defer_build=True):
    """What the table said after its `edits`. Each later edit is a line of its own."""

    format: Literal["handful-history"]
    version: Literal[1]
    said: list[tuple[Named, Said]]
    edits: list[_Line]
    files: dict[str, tuple[FileStamp, str]]


class History:
    """The latest edits, by revision. Failing to save them is no error: the table has the labels."""

    def __init__(self, table: Path, catalogue: Catalogue) -> None:
        self._path, self._catalogue = table.with_name(f".{table.name}.history"), catalogue
        self.edits: dict[int, Edit] = {}
        self._first, self._later = _read(self._path)
        self._can_append = False
        catalogue.recalled = self._first.files if self._first else {}

    def restore(self, rows: Rows) -> dict[int, Said] | None:
        """Take on the stored edits. Returns what the table said after them, if that is known."""
        first, later, self._first, self._later = self._first, self._later, None, []
        if first is None:
            return None
        for line in [*first.edits, *later][-_STEPS:]:
            pairs = {rows.image_named(named): (old, new) for named, old, new in line.said}
            facts = line.classes, line.renamed, line.undoes, line.is_ours, line.warning
            self.edits[line.revision] = Edit(line.text, pairs, *facts)
        said = dict(first.said) | {named: new for line in later for named, _, new in line.said}
        return {rows.image_named(named): own for named, own in said.items() if own != NOTHING}

    def add(self, revision: int, edit: Edit, rows: Rows) -> None:
        self.edits[revision] = edit
        for old in list(itertools.islice(self.edits, max(0, len(self.edits) - _STEPS))):
            del self.edits[old]
        if not (self._can_append and edit.is_ours):
            self.save(rows)
            return
        self._can_append = False
        with suppress(OSError):
            with self._path.open("r+b") as file:
                file.seek(0, 2)
                file.write(_encoded(self._line(revision, edit, rows)))
            self._can_append = True

    def save(self, rows: Rows) -> None:
        """All of it anew, as is needed once rows have other names."""
        said = [(rows.name_of(image), own) for image, own in rows.said.items()]
        paths = (f"{rows.table.base}/{cell}" for (cell, _), _ in said)
        first = {
            "format": "handful-history",
            "version": 1,
            "said": said,
            "edits": [self._line(*pair, rows) for pair in self.edits.items()],
            "files": self._catalogue.to_recall(paths),
        }
        self._can_append = False
        with suppress(OSError):
            if said or self.edits:
                with writing(self._path) as partial:
                    partial.write_bytes(_encoded(first))
                self._can_append = True

    def settle(self, revision: int, rows: Rows) -> None:
        """Its warning has been dealt with."""
        if (edit := self.edits.get(revision)) and edit.warning:
            self.edits[revision] = replace(edit, warning="")
            self.save(rows)

    def stacks(self) -> tuple[list[int], list[int]]:
        """The revisions that Undo and Redo would take back, the next one last."""
        undo, redo = list[int](), list[int]()
        for revision, edit in self.edits.items():
            if edit.undoes is not None and edit.undoes in undo:
                undo.remove(edit.undoes)
                redo.append(revision)
            elif edit.is_ours:
                redo = [own for own in redo if own != edit.undoes] if edit.undoes in redo else []
                undo.append(revision)
        return undo, redo

    def earlier_states(self, images: Iterable[int]) -> dict[int, set[Said]]:
        states = {image: set[Said]() for image in images}
        for edit in self.edits.values():
            for image, (before, _) in edit.said.items():
                states.get(self._catalogue.current(image), set()).add(before)
        return states

    def _line(self, revision: int, edit: Edit, rows: Rows) -> dict[str, Any]:
        current = self._catalogue.current
        said = [(rows.name_of(current(image)), *pair) for image, pair in edit.said.items()]
        return vars(edit) | {"revision": revision, "said": said}


def _encoded(line: object) -> bytes:
    """In ASCII, since a file's name need not be valid text."""
    return json.dumps(line).encode() + b"\n"


def _read(path: Path) -> tuple[_FirstLine | None, list[_Line]]:
    """As far as it is whole."""
    first, later = None, list[_Line]()
    with suppress(OSError, ValueError, ValidationError, RecursionError), path.open("rb") as file:
        first = _FirstLine.model_validate(json.loads(file.readline()))
        for line in file:
            later.append(_Line.model_validate(json.loads(line)))
    return first, later
