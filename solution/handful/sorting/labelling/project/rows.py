"""Matches the rows of the table with the images of the catalogue."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from handful.core.errors import HandfulError
from handful.sorting.images.items import file_item
from handful.sorting.table import Cells, Table
from handful_data.errors import InputError
from handful_data.files import Folder
from handful_data.tables.finder import ImageFinder
from handful_data.tables.label_table import Entry
from .catalogue import Catalogue
from .marks import OPEN, Mark, mark_in


class Rows:
    """Each image's rows in one `Table`. A file that cannot be found has an id below zero.

    `missing` gives those ids by cell, and is shared so that they stay the same in every reading.
    """

    def __init__(self, table: Table, catalogue: Catalogue, missing: dict[str, int]) -> None:
        self.table, self._catalogue, self._missing = table, catalogue, missing
        self._finder = ImageFinder(Folder(table.path.parent), table.path.name)
        self._here = Folder(Path())
        self._rows: dict[int, list[int]] = {}
        self.marks: dict[int, Mark] = {}
        """Of the images that are not open. It is replaced whole, so other threads can read it."""
        for row, entry in table.entries.items():
            self._rows.setdefault(image := self._image_of(entry), []).append(row)
            if (mark := mark_in(entry)) != OPEN and self.marks.setdefault(image, mark) != mark:
                both = " and ".join(repr("".join(own)) for own in (self.marks[image], mark))
                raise HandfulError(f"{table.path}: {entry.path} is labelled both {both}.")

    def __contains__(self, image: int) -> bool:
        return image in self._rows

    def group_of(self, image: int) -> str | None:
        return self.table.entries[self._rows[image][0]].group or None

    def lost(self) -> list[int]:
        """The marked images whose files are not where the table says."""
        gone = [*self._missing.values(), *self._catalogue.gone]
        return [image for image in gone if image in self.marks]

    def write(self, marks: Mapping[int, Mark], groups: Mapping[int, str] = {}) -> None:
        changes, added = dict[int, Cells](), dict[int, list[int]]()
        cells_of = {image: cell for cell, image in self._missing.items()}
        for image, mark in marks.items():
            cells = {"label": mark.label, "aside": mark.aside}
            if image >= 0 and (checksum := self._catalogue.checksum(image)):
                cells["checksum"] = checksum
            if image not in self._rows:
                added[image] = [len(self.table) + len(added)]
                cells["path"] = cells_of.get(image) or self._cell_for(image)
                cells |= {"group": groups[image]} if image in groups else {}
            changes |= dict.fromkeys(added.get(image) or self._rows[image], cells)
        self.table.write(changes)
        self._rows |= added
        changed = self.marks | dict(marks)
        for image in (image for image, mark in marks.items() if mark == OPEN):
            del changed[image]
        self.marks = changed

    def whereabouts(self) -> dict[int, int]:
        """The new id of each lost image that has turned up. It may read many files."""
        catalogue, rows = self._catalogue, self._rows.copy()
        entries = {image: self.table.entries[rows[image][0]] for image in self.lost()}
        checksums = {i: own.checksum or catalogue.known_checksum(i) for i, own in entries.items()}
        found = catalogue.by_checksum(but=rows) if any(checksums.values()) else {}
        moves = {old: found.pop(own) for old, own in checksums.items() if own in found}
        for old, entry in entries.items():
            new = catalogue.id_of(os.path.join(self.table.base, entry.path))
            if new is not None and new not in rows and new not in moves.values():
                moves[old] = new
        return moves

    def follow(self, moves: Mapping[int, int]) -> None:
        """Point rows at the new places of their files."""
        paths = {old: {"path": self._cell_for(new)} for old, new in moves.items()}
        self.table.write({row: paths[old] for old in moves for row in self._rows[old]})
        self._rows = {moves.get(image, image): rows for image, rows in self._rows.items()}
        self.marks = {moves.get(image, image): mark for image, mark in self.marks.items()}
        moved, arrived = self._catalogue.moved | dict(moves), set(moves.values())
        self._catalogue.moved = {old: new for old, new in moved.items() if old not in arrived}

    def replaced(self) -> list[str]:
        """The paths at which there is now another file than the one that was marked."""
        entries = ((image, self.table.entries[self._rows[image][0]]) for image in self.marks)
        now = self._catalogue.known_checksum
        return [own.path for i, own in entries if own.checksum and now(i) not in ("", own.checksum)]

    def _cell_for(self, image: int) -> str:
        return self.table.cell_for(self._catalogue.paths[image])

    def _image_of(self, entry: Entry) -> int:
        path = os.path.join(self.table.base, entry.path)
        if (known := self._catalogue.id_of(path)) is not None:
            return known
        with suppress(InputError):  # A folder cannot be listed, or a zip opened.
            if not (entry.checksum or self._here.has(path)):
                found = self._finder.settle({entry.path: entry.label})[entry.path]
                path = os.path.join(self.table.path.parent, found[0]) if len(found) == 1 else path
            if self._here.has(path):
                return self._catalogue.add(file_item(self._here, self._catalogue.real(path)))
        return self._missing.setdefault(entry.path, -1 - len(self._missing))
