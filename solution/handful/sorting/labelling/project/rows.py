"""Matches the rows of the table with the images of the catalogue."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from handful.core.errors import HandfulError
from handful.sorting.images.items import file_item
from handful.sorting.pile.audit import REASON
from handful.sorting.table import Cells, Table
from handful_data.errors import InputError
from handful_data.files import Folder
from handful_data.images.reading import decoding_threads
from handful_data.tables.checksums import Named, kept_copies
from handful_data.tables.finder import ImageFinder
from handful_data.tables.label_table import Entry
from .catalogue import Catalogue
from .marks import NOTHING, OPEN, Mark, Said, said_in

_OUR_CELLS = "path", "checksum", *NOTHING.cells()


class Names:
    """Which image each row names. Readings of the table share it, so that they agree."""

    def __init__(self) -> None:
        self.ids: dict[Named, int] = {}
        self.of_absent: dict[int, Named] = {}
        """Of the images whose files are gone."""


class Rows:
    """Each image's rows in one `Table`. One that has no file and no copy has an id below zero."""

    def __init__(self, table: Table, catalogue: Catalogue, names: Names) -> None:
        self.table, self._catalogue = table, catalogue
        self._ids, self._absent = names.ids, names.of_absent
        self._finder = ImageFinder(Folder(table.path.parent), table.path.name)
        self._here, self._kept = Folder(Path()), kept_copies(table.path.parent)
        self._rows: dict[int, list[int]] = {}
        self.said: dict[int, Said] = {}
        """Where there is anything. It is replaced whole, so other threads can read it."""
        self._read_checksums(own for own in table.entries.values() if own.checksum)
        for row, entry in table.entries.items():
            image = self.image_named((entry.path, entry.checksum), entry.label)
            self._rows.setdefault(image, []).append(row)
            earlier, said = self.said.get(image, NOTHING), said_in(entry, table.path)
            if OPEN != earlier.mark != said.mark != OPEN:
                both = " and ".join(repr("".join(own.mark)) for own in (earlier, said))
                raise HandfulError(f"{table.path}: {entry.path} is labelled both {both}.")
            if said != NOTHING and earlier.mark == OPEN:
                self.said[image] = said
        self.marks: dict[int, Mark] = _marks_of(self.said)
        """Of the images that are not open, the latest last. It is replaced whole too."""
        self.drawn = self._drawn()
        """How each image of a spot check was drawn, in the rows' order. Replaced whole too."""
        self._were_blank = self._rows.keys() - self.said.keys() - self.drawn.keys()

    def __contains__(self, image: int) -> bool:
        return image in self._rows

    def entry_of(self, image: int) -> Entry:
        return self.table.entries[self._rows[image][0]]

    def group_of(self, image: int) -> str | None:
        return self.entry_of(image).group or None

    def name_of(self, image: int) -> Named:
        """What a row of this image says, or would say."""
        if image in self._rows:
            entry = self.entry_of(image)
            return entry.path, entry.checksum or self._catalogue.known_checksum(image)
        if image in self._absent:
            return self._absent[image]
        return self._cell_for(image), self._catalogue.checksum(image)

    def image_named(self, named: Named, label: str = "") -> int:
        """A path that now holds another image does not name that one."""
        catalogue, (cell, checksum) = self._catalogue, named
        if checksum and named in self._ids:
            return catalogue.current(self._ids[named])
        image = self._image_at(cell, label, may_search=not checksum)
        if image is not None and not checksum:
            return image
        if image is None or catalogue.checksum(image) != checksum:
            image = self._stand_in(named)
        if image is None:
            image = self._ids.get(named, -1 - len(self._absent))
            self._absent[image] = named
        self._ids[named] = image
        return image

    def lost(self) -> list[int]:
        """The images that have a row, and neither a file nor a copy."""
        absent = (image for image in self._absent.copy() if image < 0)
        return sorted(filter(self.__contains__, (*absent, *self._catalogue.gone)))

    def write(self, said: Mapping[int, Said], extra: Mapping[int, Cells] = {}) -> None:
        """A row that we added goes again once it says nothing."""
        changes, added, removed = dict[int, Cells](), dict[int, list[int]](), list[int]()
        names = {image: self.name_of(image) for image in said}
        for image, own in said.items():
            if own == NOTHING and image not in extra and self._is_needless(image):
                removed.append(image)
                continue
            cell, checksum = names[image]
            checksum = checksum or (self._catalogue.checksum(image) if image >= 0 else "")
            cells = own.cells() | {"checksum": checksum}
            if image not in self._rows:
                added[image], cells["path"] = [len(self.table) + len(added)], cell
            for row in added.get(image) or self._rows[image]:
                entry = self.table.entries.get(row)  # No column is added to hold nothing.
                needed = {f: c for f, c in cells.items() if c or getattr(entry, f, "")}
                changes[row] = {**needed, **extra.get(image, {})}
        self.table.write(changes, [row for i in removed for row in self._rows.get(i, ())])
        self._rows |= added
        for image in removed:
            self._rows.pop(image, None)
        self._ids.update((named, image) for image, named in names.items() if named[1])
        all_said, marks = self.said.copy(), self.marks.copy()
        for image in said:
            all_said.pop(image, None)
            marks.pop(image, None)
        self.said = all_said | {image: own for image, own in said.items() if own != NOTHING}
        self.marks = marks | _marks_of(said)
        self.drawn = self._drawn() if extra else self.drawn

    def draw(self, cells: Mapping[int, str]) -> None:
        """Record how images were drawn for a spot check. An empty cell takes one out again."""
        said = {image: self.said.get(image, NOTHING) for image in cells}
        extra = {i: {"drawn": cell, "reason": REASON if cell else ""} for i, cell in cells.items()}
        self.write(said, extra)
        if blank := {i: NOTHING for i, cell in cells.items() if not cell and said[i] == NOTHING}:
            self.write(blank)

    def pin(self) -> None:
        """Give rows the checksums that have been read, so that they outlast their paths."""
        known = {image: self._catalogue.known_checksum(image) for image in self.said}
        new = {i: own for i, own in known.items() if own and not self.entry_of(i).checksum}
        if new:
            self.table.write({row: {"checksum": new[i]} for i in new for row in self._rows[i]})
            self._ids.update((self.name_of(image), image) for image in new)

    def whereabouts(self) -> dict[int, int]:
        """The new id of each image that has turned up, or that a copy can now stand in for."""
        catalogue, moves, taken = self._catalogue, dict[int, int](), set[int]()
        if lost := self.lost():
            self._kept = kept_copies(self.table.path.parent)
        for old in [*lost, *filter(self.__contains__, catalogue.kept)]:
            cell, checksum = self.name_of(old)
            files = [i for i in catalogue.holders(checksum) if i not in catalogue.kept]
            if not checksum and old < 0:
                at = catalogue.id_of(os.path.join(self.table.base, cell))
                files = [] if at is None or at in catalogue.gone else [at]
            free = [image for image in files if image not in self._rows and image not in taken]
            new = min(free, key=lambda image: self._cell_for(image) != cell, default=None)
            if new is None and old not in catalogue.kept:
                new = self._stand_in((cell, checksum))
            if new is not None:
                moves[old] = new
                taken.add(new)
        return moves

    def follow(self, moves: Mapping[int, int]) -> int:
        """Point rows at the new places of their files. Returns how many have another path."""
        catalogue, changes, count = self._catalogue, dict[int, Cells](), 0
        for old, new in moves.items():
            cell = self.name_of(old)[0] if new in catalogue.kept else self._cell_for(new)
            entry, checksum = self.entry_of(old), catalogue.checksum(new)
            count += cell != entry.path
            if (cell, checksum) != (entry.path, entry.checksum):
                changes |= {row: {"path": cell, "checksum": checksum} for row in self._rows[old]}
        if changes:
            self.table.write(changes)
        self._rows = {moves.get(image, image): rows for image, rows in self._rows.items()}
        self.said = {moves.get(image, image): own for image, own in self.said.items()}
        self.marks = _marks_of(self.said)
        self.drawn = self._drawn()
        self._were_blank = {moves.get(image, image) for image in self._were_blank}
        self._ids.update((self.name_of(new), new) for new in moves.values())
        catalogue.follow(moves)
        return count

    def successor_of(self, image: int) -> int | None:
        """The other image that is now where the row of this one says."""
        other = self._catalogue.id_of(os.path.join(self.table.base, self.entry_of(image).path))
        return other if other != image and other in self._catalogue.usable() else None

    def _drawn(self) -> dict[int, str]:
        return {image: cell for image in self._rows if (cell := self.entry_of(image).drawn)}

    def _is_needless(self, image: int) -> bool:
        """That of a given example stays, or the next start would label it again."""
        if image in self._catalogue.given or image in self._were_blank:
            return False
        return all(self.table.has_only(row, _OUR_CELLS) for row in self._rows.get(image, ()))

    def _cell_for(self, image: int) -> str:
        return self.table.cell_for(self._catalogue.paths[image])

    def _read_checksums(self, entries: Iterable[Entry]) -> None:
        """Several at a time, as the page waits for them."""
        paths = (os.path.join(self.table.base, entry.path) for entry in entries)
        images = {image for image in map(self._catalogue.id_of, paths) if image is not None}
        with ThreadPoolExecutor(decoding_threads()) as pool:
            list(pool.map(self._catalogue.checksum, images))

    def _stand_in(self, named: Named) -> int | None:
        """A new id for its kept copy, if it has one."""
        name = self._kept.get(named[1])
        if not (name and (path := self.table.path.parent / name).is_file()):
            return None
        self._absent[image := self._catalogue.add_kept(path, named[1])] = named
        return image

    def _image_at(self, cell: str, label: str, may_search: bool) -> int | None:
        path = os.path.join(self.table.base, cell)
        if (known := self._catalogue.id_of(path)) is not None:
            return known
        with suppress(InputError):  # A folder cannot be listed, or a zip opened.
            if may_search and not self._here.has(path):
                found = self._finder.settle({cell: label})[cell]
                path = os.path.join(self.table.path.parent, found[0]) if len(found) == 1 else path
            if self._here.has(path):
                return self._catalogue.add(file_item(self._here, self._catalogue.real(path)))
        return None


def _marks_of(said: Mapping[int, Said]) -> dict[int, Mark]:
    return {image: own.mark for image, own in said.items() if own.mark != OPEN}
