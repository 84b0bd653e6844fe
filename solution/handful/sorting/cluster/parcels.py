"""Items on their way to a node, which may or may not have their files."""

import io
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from handful.sorting.images.items import Item
from handful_data.errors import InputError
from handful_data.files import Files, encoding_of, open_files, read_file

_MOST_BYTES = 1 << 30  # Of one parcel. The coordinator reads whatever does not fit.


class Root(NamedTuple):
    """A folder or a zip, by a path that holds wherever a process stands."""

    path: str
    encoding: str | None


@dataclass(eq=False)
class _Contents:
    """Files that have travelled."""

    path: Path
    contents: dict[str, bytes] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return sorted(self.contents)

    def has(self, name: str) -> bool:
        return name in self.contents

    def open(self, name: str) -> IO[bytes]:
        if name not in self.contents:
            raise FileNotFoundError(name)
        return io.BytesIO(self.contents[name])

    def peek(self, name: str, count: int) -> bytes:
        return self.contents.get(name, b"")[:count]


@dataclass(frozen=True)
class Parcel:
    """A batch of items, with where their files are. Unpickling it opens nothing."""

    items: Sequence[Item]
    places: Sequence[tuple[Root, str] | None]
    packed: dict[Root, _Contents] = field(default_factory=dict)

    @classmethod
    def of(cls, items: Sequence[Item]) -> "Parcel":
        files = (item.file for item in items)
        places = [
            own and (Root(os.path.abspath(own[0].path), encoding_of(own[0])), own[1])
            for own in files
        ]
        return cls([replace(item, file=None) for item in items], places)

    def each_alone(self) -> Iterator[tuple[Root, "Parcel"]]:
        for item, place in zip(self.items, self.places, strict=True):
            if place:
                yield place[0], Parcel([item], [place])

    def with_contents(self, roots: Collection[Root]) -> "Parcel":
        """With its files from those `roots` inside."""
        packed, room = {root: _Contents(Path(root.path)) for root in roots}, _MOST_BYTES
        for root, name in dict.fromkeys(filter(None, self.places)):
            with suppress(InputError):
                if root in roots and len(content := read_file(_opened(root), name)) <= room:
                    packed[root].contents[name], room = content, room - len(content)
        return replace(self, packed=packed)

    def unpacked(self) -> list[Item | None]:
        """None for an item whose file is not here, or is another than the coordinator saw."""
        return list(map(self._item, self.items, self.places))

    def _item(self, item: Item, place: tuple[Root, str] | None) -> Item | None:
        if place is None:
            return item
        with suppress(InputError, LookupError):
            here = replace(item, file=(self.packed.get(place[0]) or _opened(place[0]), place[1]))
            if here.identified().digest == item.digest:
                return here
        return None


@lru_cache(16)
def _opened(root: Root) -> Files:
    return open_files(Path(root.path), root.encoding)
