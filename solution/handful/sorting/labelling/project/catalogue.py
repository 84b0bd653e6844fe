"""The images that are being labelled, by number."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from handful.sorting.images.items import Item, file_item, items_at, items_of
from handful_data.datasets import DatasetPath
from handful_data.files import Folder
from handful_data.tables.checksums import checksum_of

_REST = 20  # Between two looks at the pile, as a multiple of the time that one takes.
_SWEEP_REST = 100  # Between two checks of every file. Labelling one checks it anyway.
_SEARCH_SECONDS = 0.2
_ZIP = re.compile(r"(.*?\.zip)[/\\].", re.IGNORECASE)

FileStamp = tuple[int, int, int, int] | None
Recalled = Mapping[str, tuple[FileStamp, str]]
"""By path, a file's stamp and the checksum that it had then."""


class Listing(NamedTuple):
    """What a new look at the disk has found."""

    present: dict[int, tuple[Item, FileStamp]]
    """The known images whose files still hold them."""
    new: list[Item]
    known: int
    """How many ids there were."""


class _Sets(NamedTuple):
    usable: frozenset[int]
    listed: frozenset[int]
    shown: frozenset[int]
    is_listed: np.ndarray


class Catalogue:
    """The pile's images and the labelled ones beside it.

    An id is a place in `items`, and stands for one file's content for good. If another image takes
    that file's place, the id is `gone` and the other image gets a new one.
    """

    def __init__(self, sources: Sequence[DatasetPath]) -> None:
        self.sources = sources
        self.items: list[Item] = []
        self.paths: list[str] = []
        """Absolute, and through no linked folder."""
        self.gone: frozenset[int] = frozenset()
        self.unreadable: dict[int, str] = {}
        """With the reason."""
        self.moved: dict[int, int] = {}
        self.given: frozenset[int] = frozenset()
        """The examples that the command names."""
        self.kept: frozenset[int] = frozenset()
        """The copies that stand in for labelled images whose files are gone."""
        self.recalled: Recalled = {}
        self._sets: tuple[object, _Sets] | None = None
        self._ids: dict[str, int] = {}
        self._real_folder = lru_cache(maxsize=None)(os.path.realpath)
        self._stamps: list[FileStamp] = []
        self._checksums: dict[int, str] = {}
        self._holders: dict[str, list[int]] = {}
        self._repeats: list[str] = []
        self._copies: tuple[object, list[list[int]]] = None, []
        self._folders = self._folder_stamps()
        self.pile = frozenset(map(self.add, items_of(sources)))
        self._next_listing = self._next_sweep = 0.0

    def add(self, item: Item) -> int:
        """Its id, which is new unless its file is known."""
        path = self.real(item.name)
        if (known := self._ids.get(path)) is not None and known not in self.gone:
            return known
        self._ids[path] = image = self._append(item, path)
        return image

    def add_kept(self, path: Path, checksum: str) -> int:
        """A new id for the copy of the image that had that checksum."""
        image = self._append(file_item(Folder(path.parent), path.name), str(path))
        self.kept |= {image}
        self._note(image, checksum)
        return image

    def real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    def id_of(self, path: str) -> int | None:
        """That of the image which was last seen there."""
        return self._ids.get(self.real(path))

    def usable(self) -> frozenset[int]:
        return self._current_sets().usable

    def listed(self) -> frozenset[int]:
        """The usable images that this command is about: its pile and its examples."""
        return self._current_sets().listed

    def shown(self) -> frozenset[int]:
        """The usable images of its pile."""
        return self._current_sets().shown

    def is_listed(self) -> np.ndarray:
        """By id. One more, which is False, stands for -1."""
        return self._current_sets().is_listed

    def copies(self) -> list[list[int]]:
        """The usable images that have the same bytes, as far as they have been read."""
        facts = len(self._repeats), self.gone, self.unreadable
        known, groups = self._copies
        if facts != known:
            groups = [own for c in set(self._repeats[:]) if len(own := self.holders(c)) > 1]
            self._copies = facts, groups
        return groups

    def holders(self, checksum: str) -> list[int]:
        """The usable images that are known to have it."""
        found = self._holders.get(checksum, ())
        return sorted({i for i in found if i not in self.gone and i not in self.unreadable})

    def refuse(self, image: int, reason: str) -> None:
        """A file that has changed or vanished meanwhile is left to the next listing."""
        if self._stamps[image] == _stamp_of(self.items[image]):
            self.unreadable = self.unreadable | {image: reason}

    def current(self, image: int) -> int:
        """Its id since it has moved, if its label has followed it."""
        while image in self.moved and (image < 0 or image in self.gone):
            image = self.moved[image]
        return image

    def follow(self, moves: Mapping[int, int]) -> None:
        moved, arrived = self.moved | dict(moves), set(moves.values())
        self.moved = {old: new for old, new in moved.items() if old not in arrived}
        self.gone |= self.kept.intersection(moves)

    def is_intact(self, image: int) -> bool:
        """Whether its file holds it at this very moment."""
        return image not in self.gone and self._holds(image, self.items[image])[0]

    def known_checksum(self, image: int) -> str:
        return self._checksums.get(image, "")

    def checksum(self, image: int) -> str:
        """The start of its SHA-256, or nothing if its file went before it could be read."""
        if image not in self._checksums:
            item, stamp = self.items[image], self._stamps[image]
            then, checksum = self.recalled.get(self.paths[image], (None, ""))
            if not stamp or then != stamp:
                checksum = checksum_of(item.identified().digest)
            if stamp != _stamp_of(item):
                return ""
            self._note(image, checksum)
        return self._checksums[image]

    def read_some_checksums(self) -> None:
        """The newest first, since a file that has moved is among them."""
        end = time.monotonic() + _SEARCH_SECONDS
        for image in sorted(self.usable().difference(self._checksums), reverse=True):
            if time.monotonic() > end:
                break
            self.checksum(image)

    def to_recall(self, paths: Iterable[str]) -> Recalled:
        """What spares the next start reading those files again."""
        images = (self.id_of(path) for path in paths)
        known = (i for i in images if i is not None and i in self._checksums)
        return {self.paths[i]: (self._stamps[i], self._checksums[i]) for i in known}

    def has_changed(self) -> bool:
        """Whether it is time for `list_again`."""
        began = time.monotonic()
        if began < self._next_listing:
            return False
        if any(_stamp_at(folder) != stamp for folder, stamp in self._folders.items()):
            return True
        if began < self._next_sweep:  # Copying over a file does not change its folder.
            return False
        images = (image for image in range(len(self.paths)) if image not in self.gone)
        is_changed = any(_stamp_of(self.items[image]) != self._stamps[image] for image in images)
        self._next_sweep = time.monotonic() + _SWEEP_REST * (time.monotonic() - began)
        return is_changed

    def list_again(self) -> Listing:
        """For `update`. It changes no id.

        Raises:
            HandfulError: A folder is there, but cannot be listed.
        """
        began, self._folders = time.monotonic(), self._folder_stamps()
        listing, here = Listing({}, [], len(self.paths)), Folder(Path())
        sources = filter(os.path.exists, self.sources)
        found = [(self.id_of(x.name), x) for own in sources for x in items_at(own, True)]
        self._next_listing = time.monotonic() + _REST * (time.monotonic() - began)
        others = set(range(listing.known)) - self.pile - (self.kept & self.gone)
        others.difference_update(image for image, _ in found)
        listed = len(found)
        found += ((image, file_item(here, self.items[image].name)) for image in others)
        for place, (image, item) in enumerate(found):
            holds, stamp = (False, None) if image is None else self._holds(image, item)
            if holds and image is not None:
                listing.present[image] = item, stamp
            elif place < listed:
                listing.new.append(item)
        return listing

    def update(self, listing: Listing) -> None:
        returned = self.gone.intersection(listing.present)
        for image, (item, stamp) in listing.present.items():
            self.items[image], self._stamps[image] = item, stamp
        self.unreadable = {i: why for i, why in self.unreadable.items() if i not in returned}
        retired = self.gone & self.kept
        self.gone = retired | frozenset(range(listing.known)).difference(listing.present)
        self.pile |= frozenset(map(self.add, listing.new))

    def _append(self, item: Item, path: str) -> int:
        self.items.append(item)
        self._stamps.append(_stamp_of(item))
        self.paths.append(path)
        return len(self.paths) - 1

    def _note(self, image: int, checksum: str) -> None:
        self._checksums[image] = checksum
        if checksum:
            (holders := self._holders.setdefault(checksum, [])).append(image)
            self._repeats += [checksum] * (len(holders) > 1)

    def _holds(self, image: int, item: Item) -> tuple[bool, FileStamp]:
        """Whether the file of `item` holds that image, and its stamp."""
        stamp, checksum = _stamp_of(item), self._checksums.get(image)
        if stamp == self._stamps[image] or (stamp and image in self.kept):
            return True, stamp
        return bool(checksum) and checksum_of(item.identified().digest) == checksum, stamp

    def _current_sets(self) -> _Sets:
        facts = len(self.paths), self.gone, self.unreadable, self.pile, self.given
        if (known := self._sets) is None or facts != known[0]:
            count, gone, unreadable, pile, given = facts
            usable = frozenset(range(count)).difference(gone, unreadable)
            listed = usable & (pile | given)
            is_listed = np.isin(np.arange(count + 1), list(listed))
            self._sets = known = facts, _Sets(usable, listed, usable & pile, is_listed)
        return known[1]

    def _folder_stamps(self) -> dict[str, FileStamp]:
        def folders() -> Iterator[str]:
            for source in map(os.fspath, self.sources):
                yield source
                yield from (folder for folder, _, _ in os.walk(source))

        return {folder: _stamp_at(folder) for folder in folders()}


def _stamp_of(item: Item) -> FileStamp:
    """A file within a zip has the zip's."""
    stamp = _stamp_at(item.name)
    return _stamp_at(found[1]) if not stamp and (found := _ZIP.match(item.name)) else stamp


def _stamp_at(path: str) -> FileStamp:
    """With the time of its last change, which copying over a file cannot set back."""
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
    return None
