"""Reads items for the members that see a square."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Pixels
from handful.methods.ensemble.image_sets import Features
from handful.methods.learners.registry import is_built_in
from handful.model.model import MetaModel
from handful.sorting.images.duplicates import THUMBNAIL, thumbnail
from handful.sorting.images.items import Item
from handful.sorting.images.reading import Seen, read_item
from .cache import DiskCache
from .fingerprints import decoding_facts, digest, fingerprint

_FACTS = b"image, %d px" % THUMBNAIL


@dataclass
class Square:
    """One item on its way. It has `views` if it had to be decoded."""

    image: Seen | None = None
    thumbnail: bytes = b""
    rows: dict[str, Floats] = field(default_factory=dict)
    views: Mapping[int, Pixels] = field(default_factory=dict)
    source: bytes | None = None
    """What its entries in the cache are keyed by, as long as some are missing."""


class SquareReader:
    """An image has one entry for its look, blankness and thumbnail, and one for each member."""

    def __init__(
        self, model: MetaModel, members: Collection[str], side: int, store: DiskCache
    ) -> None:
        self._model, self._side, self._store = model, side, store
        views = {name: model.members[name].view for name in members}
        self._sides = {name: own.side or side for name, own in views.items() if own.is_square}
        own = [model.members[name] for name in self._sides]
        # Nothing shows when the code of a user's own learner changes.
        self._is_on = store.is_on and all(is_built_in(member.kind) for member in own)
        self._kinds = [_FACTS, *(fingerprint(member) for member in own if self._is_on)]

    def look_up(self, item: Item) -> Square:
        if not (self._is_on and item.digest):
            return Square()
        facts, *values = self._store.get(self._keys(source := self._source_of(item)))
        pairs = zip(self._sides, values, strict=True)
        rows = {name: np.frombuffer(value, "<f4") for name, value in pairs if value}
        if not facts or len(rows) < len(self._sides):
            return Square(rows=rows, source=source)
        image = Seen(item.name, None, item.digest, facts[:16].hex(), bool(facts[16]))
        return Square(image, facts[17:], rows)

    def decode(self, item: Item, square: Square) -> Seen:
        if square.image is None:
            square.image, square.views = read_item(item, self._side, self._sides.values())
            if square.source and item.identified() != item:  # The file changed while it was read.
                square.source, square.rows = None, {}
            if square.views:
                square.thumbnail = thumbnail(Image.fromarray(square.views[self._side])).tobytes()
        return square.image

    def complete(self, squares: Sequence[Square], remember: bool) -> None:
        """Compute the `rows` that they lack, and cache what is new."""
        batches, entries = dict[tuple[int, ...], Features](), dict[bytes, bytes]()
        for name, side in self._sides.items():
            if lacking := [one for one in squares if name not in one.rows]:
                if (key := (side, *map(id, lacking))) not in batches:  # Members may share work.
                    pixels = np.stack([one.views[side] for one in lacking])
                    batches[key] = self._model.features(pixels, remember)
                for one, row in zip(lacking, batches[key][name], strict=True):
                    one.rows[name] = row
        for one in squares:
            if one.source and one.image:
                facts = bytes.fromhex(one.image.look) + bytes([one.image.is_blank]) + one.thumbnail
                values = facts, *(one.rows[name].astype("<f4").tobytes() for name in self._sides)
                entries |= dict(zip(self._keys(one.source), values, strict=True))
        self._store.put(entries)

    def _source_of(self, item: Item) -> bytes:
        others = sorted(pair for pair in self._sides.items() if pair[1] != self._side)
        # The suffix counts, since a camera's raw file is refused by it.
        suffix = Path(item.name).suffix if item.file else self._model.largest_view
        return digest(item.digest, suffix, self._side, decoding_facts(item), *others)

    def _keys(self, source: bytes) -> list[bytes]:
        return [hashlib.sha256(source + kind).digest()[:16] for kind in self._kinds]
