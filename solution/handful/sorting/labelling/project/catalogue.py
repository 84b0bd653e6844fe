"""The images that are being labelled, by number."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from handful.core.files import Stamp, stamp_of
from handful.sorting.images.items import Item, items_at, items_of
from handful_data.datasets import DatasetPath
from handful_data.files import Folder

_REST = 20  # Between two listings of the pile, as a multiple of the time that one takes.
_SEARCH_SECONDS = 0.2


class Catalogue:
    """The pile's images and the examples beside it. An id is a place in `items`, for good."""

    def __init__(self, sources: Sequence[DatasetPath]) -> None:
        self.sources = sources
        self.items: list[Item] = []
        self.paths: list[str] = []
        """Absolute, and through no linked folder."""
        self.gone: frozenset[int] = frozenset()
        self.unreadable: dict[int, str] = {}
        """With the reason. An image leaves it when its file changes."""
        self.moved: dict[int, int] = {}
        self._usable: tuple[object, frozenset[int]] = None, frozenset()
        self._ids: dict[str, int] = {}
        self._real_folder = lru_cache(maxsize=None)(os.path.realpath)
        self._checksums: dict[int, str] = {}
        self._refused: dict[int, Stamp] = {}
        self._stamps = self._folder_stamps()
        self.pile = frozenset(map(self.add, items_of(sources)))
        self._next_listing = 0.0

    def add(self, item: Item) -> int:
        """Its id, which is new unless its file is known."""
        if (path := self.real(item.name)) not in self._ids:
            self.items.append(item)
            self.paths.append(path)
            self._ids[path] = len(self.paths) - 1
        return self._ids[path]

    def real(self, path: str) -> str:
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    def id_of(self, path: str) -> int | None:
        return self._ids.get(self.real(path))

    def usable(self) -> frozenset[int]:
        count, gone, unreadable = facts = len(self.paths), self.gone, self.unreadable
        known, usable = self._usable
        if facts != known:
            usable = frozenset(range(count)).difference(gone, unreadable)
            self._usable = facts, usable
        return usable

    def refuse(self, image: int, reason: str, stamp: Stamp) -> None:
        """`stamp` is its file's from before it was read."""
        self._refused[image] = stamp
        self.unreadable = self.unreadable | {image: reason}

    def current(self, image: int) -> int:
        """Its id since it has moved, if its label has followed it."""
        while image in self.moved and (image < 0 or image in self.gone):
            image = self.moved[image]
        return image

    def known_checksum(self, image: int) -> str:
        return self._checksums.get(image, "")

    def checksum(self, image: int) -> str:
        """The start of its file's SHA-256, or nothing if it cannot be read."""
        if image not in self._checksums:
            digest = self.items[image].identified().digest
            # Without the prefix, a spreadsheet would turn some into numbers.
            self._checksums[image] = f"sha256:{digest[:16]}" if digest else ""
        return self._checksums[image]

    def by_checksum(self, but: Iterable[int]) -> dict[str, int]:
        """The images whose checksums are known. Each call reads some more."""
        images, end = self.usable().difference(but), time.monotonic() + _SEARCH_SECONDS
        for image in sorted(images.difference(self._checksums), reverse=True):
            if time.monotonic() < end:
                self.checksum(image)
        return {self._checksums[i]: i for i in images if self._checksums.get(i)}

    def has_changed(self) -> bool:
        """Whether it is time for `list_again`."""
        stamps = {**self._stamps, **{self.paths[i]: self._refused[i] for i in self.unreadable}}
        due = time.monotonic() >= self._next_listing
        return due and any(stamp_of(path) != stamp for path, stamp in stamps.items())

    def list_again(self) -> tuple[set[int], list[Item]]:
        """The ids that are still there and the new images, for `update`. It changes no id.

        Raises:
            HandfulError: A folder is there, but cannot be listed.
        """
        began, self._stamps = time.monotonic(), self._folder_stamps()
        present, new = set[int](), list[Item]()
        for source in filter(os.path.exists, self.sources):
            for item in items_at(source, may_be_empty=True):
                if (image := self.id_of(item.name)) is None:
                    new.append(item)
                else:
                    present.add(image)
        self._next_listing = time.monotonic() + _REST * (time.monotonic() - began)
        return present, new

    def update(self, present: set[int], new: Sequence[Item]) -> None:
        present = present.union(map(self.add, new))
        self.pile |= present
        here = Folder(Path())
        others = set(range(len(self.paths))) - present
        self.gone = frozenset(i for i in others if i in self.pile or not here.has(self.paths[i]))
        for image in self.unreadable:  # It may have been half copied.
            if stamp_of(self.paths[image]) != self._refused[image]:
                self._checksums.pop(image, None)
                self.unreadable = {i: why for i, why in self.unreadable.items() if i != image}

    def _folder_stamps(self) -> dict[str, Stamp]:
        def folders() -> Iterator[str]:
            for source in map(os.fspath, self.sources):
                yield source
                yield from (folder for folder, _, _ in os.walk(source))

        return {folder: stamp_of(folder) for folder in folders()}
