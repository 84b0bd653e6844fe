"""Turns items into features, and computes only those that the feature cache lacks."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Pixels
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Features
from handful.methods.patches.background import Background
from handful.methods.patches.coreset import Coreset
from handful.model.looks import PATCHES
from handful.model.model import MetaModel
from handful.sorting.cluster.workers import Work, Workers
from handful.sorting.images.blanks import BlankWatch
from handful.sorting.images.duplicates import THUMBNAIL
from handful.sorting.images.items import Item
from handful.sorting.images.reading import CHUNK, Seen, in_chunks, report_unreadable
from handful_data.errors import UnreadableImageError
from .cache import DiskCache
from .frames import Frame, FrameReader
from .squares import Square, SquareReader

_FRAMES_A_CHUNK = 16  # Each may be ten megabytes.
_MOST_REMEMBERED = 1024  # A longer stream would only flush the model's own cache in memory.


class Embedded(NamedTuple):
    """Some items in order, with the features and thumbnails of the readable ones."""

    images: list[Seen]
    features: Features
    thumbnails: Pixels
    coresets: Sequence[Coreset] = ()
    """If a member looks closely, and there is no background yet to give it features."""
    guessed: Collection[str] = ()
    """The digests of those whose features are only a student's estimate."""

    @property
    def readable(self) -> list[Seen]:
        return [image for image in self.images if image.error is None]


@dataclass(frozen=True)
class Known:
    """Features that are at hand. They may be another machine's, so none is cached."""

    keys: Sequence[str]
    features: Features

    @cached_property
    def rows(self) -> Mapping[str, int]:
        return {key: row for row, key in enumerate(self.keys)}


@dataclass(frozen=True)
class Sample(Known):
    """Images of a pile that have just been read, and so need not even be decoded again."""

    images: Sequence[Seen]
    thumbnails: Pixels


@dataclass
class _Reading:
    item: Item
    square: Square = field(default_factory=Square)
    frame: Frame = field(default_factory=Frame)
    is_known: bool = False

    @property
    def image(self) -> Seen:
        assert self.square.image is not None
        return self.square.image


def embed(
    model: MetaModel,
    members: Collection[str],
    items: Iterable[Item],
    side: int,
    known: Known | None = None,
    warn: bool = True,
    background: Background | None = None,
    workers: Workers | None = None,
    is_cached: bool = True,
) -> Iterator[Embedded]:
    """Those members' features, a chunk at a time. Each chunk is cached before it is given.

    `side` is the examples' size. With `warn`, unreadable and blank images are reported.
    """
    with DiskCache(is_cached) as store, BlankWatch() as blanks:
        reader, seen = _Reader(model, members, side, store, known), 0
        for chunk in reader.on(workers, items) if workers else reader.here(items):
            seen += len(chunk)
            good = [one for one in chunk if one.image.error is None]
            if warn:
                report_unreadable(one.image for one in chunk)
                for one in good:
                    blanks.see(one.image.name, one.square.views.get(side), one.image.is_blank)
            reader.complete(good, background, is_cached and seen <= _MOST_REMEMBERED)
            names = [name for name in members if good and name in good[0].square.rows]
            thumbnails = np.frombuffer(b"".join(one.square.thumbnail for one in good), np.uint8)
            yield Embedded(
                [one.image for one in chunk],
                {name: np.stack([one.square.rows[name] for one in good]) for name in names},
                thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL, 3),
                [one.frame.coreset for one in good if one.frame.coreset and not background],
            )


def coresets_of(model: MetaModel, items: Iterable[Item]) -> Iterator[list[Coreset]]:
    """What the model's close look keeps of each, a chunk at a time. They must be readable."""

    def read(item: Item) -> Frame:
        return frames.decode(item := item.identified(), frames.look_up(item))

    with DiskCache() as store:
        frames = FrameReader(model, [PATCHES], store)
        try:
            for chunk in in_chunks(read, items, _FRAMES_A_CHUNK):
                frames.complete(chunk)
                yield [frame.coreset for frame in chunk if frame.coreset]
        except UnreadableImageError as error:
            raise HandfulError(str(error)) from error


class _Reader:
    """The steps of each item: it is looked up, decoded if need be, and completed in a chunk."""

    def __init__(
        self,
        model: MetaModel,
        members: Collection[str],
        side: int,
        store: DiskCache,
        known: Known | None,
    ) -> None:
        self._model, self._members, self._side = model, members, side
        self._squares = SquareReader(model, members, side, store)
        self._frames = FrameReader(model, members, store)
        self._known = known if known and known.features.keys() >= set(members) else None
        self._size = _FRAMES_A_CHUNK if PATCHES in members else CHUNK

    def here(self, items: Iterable[Item]) -> Iterator[list[_Reading]]:
        return in_chunks(lambda item: self._decode(self._look_up(item)), items, self._size)

    def on(self, workers: Workers, items: Iterable[Item]) -> Iterator[list[_Reading]]:
        """Workers do what the cache lacks. Whatever they fail at is then done here."""
        members = {name: self._model.members[name] for name in self._members}
        light = MetaModel(members, {}, {})
        run = partial(_embed_batch, light, self._side)
        work = Work((self._model, *members, self._side), run, self._size // 2, light.kinds)
        readings = itertools.chain.from_iterable(in_chunks(self._look_up, items))
        results = itertools.starmap(_with_result, workers.map(work, readings, self._wanted))
        return in_chunks(self._decode, results, self._size // 2)

    def complete(
        self, readings: Sequence[_Reading], background: Background | None, remember: bool
    ) -> None:
        new = [one for one in readings if not self._recall(one)]
        self._squares.complete([one.square for one in new], remember)
        self._frames.complete([one.frame for one in new])
        for one in new:
            one.square.rows |= self._frames.rows(one.frame, one.image.digest, background)

    def _look_up(self, item: Item) -> _Reading:
        item, known = item.identified(), self._known
        if isinstance(known, Sample) and (row := known.rows.get(item.digest)) is not None:
            image = known.images[row]._replace(name=item.name)
            return _Reading(item, Square(image, known.thumbnails[row].tobytes()), is_known=True)
        is_known = bool(known and item.digest in known.rows)
        return _Reading(item, self._squares.look_up(item), self._frames.look_up(item), is_known)

    def _wanted(self, reading: _Reading) -> Item | None:
        lacks = reading.square.image is None or self._frames.lacks(reading.frame)
        return reading.item if lacks and reading.item.digest and not reading.is_known else None

    def _decode(self, reading: _Reading) -> _Reading:
        item = reading.item
        if self._squares.decode(item, reading.square).error is None and not reading.is_known:
            try:
                self._frames.decode(item, reading.frame)
            except UnreadableImageError as error:
                return _Reading(item, Square(Seen(item.name, str(error))))
        return reading

    def _recall(self, reading: _Reading) -> bool:
        """Give it the known features, if it has any."""
        known = self._known
        if known and (key := reading.image.key_in(known.rows)):
            row = known.rows[key]
            reading.square.rows = {name: known.features[name][row] for name in self._members}
            return True
        return False


_Result = tuple[Square, Coreset | None]


def _embed_batch(model: MetaModel, side: int, items: Sequence[Item]) -> list[_Result | None]:
    """On a worker, which keeps nothing of a user's images."""
    results: list[_Result | None] = []
    for chunk in embed(model, model.members, items, side, warn=False, is_cached=False):
        rows = itertools.count()
        for image in chunk.images:
            if image.error is not None:
                results.append(None)
                continue
            row = next(rows)
            own = {name: features[row] for name, features in chunk.features.items()}
            coreset = chunk.coresets[row] if chunk.coresets else None
            results.append((Square(image, chunk.thumbnails[row].tobytes(), own), coreset))
    return results


def _with_result(reading: _Reading, result: _Result | None) -> _Reading:
    if result and result[0].image and result[0].image.digest == reading.item.digest:
        reading.square = replace(result[0], source=reading.square.source)
        reading.frame.coreset = result[1]
    return reading
