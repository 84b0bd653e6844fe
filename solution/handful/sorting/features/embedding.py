"""Turns items into features, and computes only those that the feature cache lacks."""

import hashlib
import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Pixels, pack_tensors
from handful.core.devices import own_device
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Features
from handful.methods.learners.registry import is_built_in
from handful.methods.patches.background import Background
from handful.methods.patches.coreset import Coreset
from handful.model.looks import PATCHES
from handful.model.member import Member
from handful.model.model import MetaModel
from handful.sorting.images.blanks import BlankWatch, is_blank
from handful.sorting.images.duplicates import THUMBNAIL, thumbnail
from handful.sorting.images.items import Item
from handful.sorting.images.reading import CHUNK, Seen, in_chunks, read_item, report_unreadable
from handful_data.errors import UnreadableImageError
from .cache import DiskCache
from .frames import Frame, FrameReader

_PIPELINE = "0.1.0/2"  # Change it whenever a file becomes other pixels, or pixels other features.
_LIBRARIES = "torch", "timm", "transformers", "pillow", "pillow-heif", "tifffile", "imagecodecs"
_FACTS = b"image, %d px" % THUMBNAIL
_FRAMES_A_CHUNK = 16  # Each may be ten megabytes.
_CORESETS = 1  # Change it whenever pixels become another coreset.
_MOST_REMEMBERED = 1024  # A longer stream would only flush the model's own cache in memory.


class Embedded(NamedTuple):
    """Some items in order, with the features and thumbnails of the readable ones."""

    images: list[Seen]
    features: Features
    thumbnails: Pixels
    coresets: Sequence[Coreset] = ()
    """If a member looks closely, and there is no background yet to give it features."""

    @property
    def readable(self) -> list[Seen]:
        return [image for image in self.images if image.error is None]


@dataclass(frozen=True)
class Known:
    """Features that came with a predictor. They may be another machine's, so none is cached."""

    keys: Sequence[str]
    features: Features

    @cached_property
    def rows(self) -> Mapping[str, int]:
        return {key: row for row, key in enumerate(self.keys)}


@dataclass
class _Reading:
    """One item on its way. It has `views` if the cache lacked something of it."""

    image: Seen
    views: Mapping[int, Pixels]
    source: bytes | None = None
    """What its entries in the cache are keyed by, if it may have any."""
    blank: bool = False
    thumbnail: bytes = b""
    rows: dict[str, Floats] = field(default_factory=dict)
    frame: Frame = field(default_factory=Frame)


def embed(
    model: MetaModel,
    members: Collection[str],
    items: Iterable[Item],
    side: int,
    known: Known | None = None,
    warn: bool = True,
    background: Background | None = None,
) -> Iterator[Embedded]:
    """Those members' features, a chunk at a time. Each chunk is cached before it is given.

    `side` is the examples' size. With `warn`, unreadable and blank images are reported.
    """
    with DiskCache() as store, BlankWatch() as blanks:
        frames = _frame_reader(model, members, store)
        squares = [name for name in members if name not in frames.members]
        embedder, seen = _Embedder(model, squares, side, store), 0
        size = _FRAMES_A_CHUNK if PATCHES in members else CHUNK
        for chunk in in_chunks(partial(_read, embedder, frames), items, size):
            seen += len(chunk)
            good = [one for one in chunk if one.image.error is None]
            if warn:
                report_unreadable(one.image for one in chunk)
                for one in good:
                    blanks.see(one.image.name, one.views.get(side), one.blank)
            new = [one for one in good if not _recall(one, members, known)]
            embedder.complete([one for one in new if one.views], seen <= _MOST_REMEMBERED)
            frames.complete([one.frame for one in new])
            for one in new:
                one.rows |= frames.rows(one.frame, one.image.digest, background)
            names = [name for name in members if good and name in good[0].rows]
            thumbnails = np.frombuffer(b"".join(one.thumbnail for one in good), np.uint8)
            yield Embedded(
                [one.image for one in chunk],
                {name: np.stack([one.rows[name] for one in good]) for name in names},
                thumbnails.reshape(-1, THUMBNAIL, THUMBNAIL, 3),
                [one.frame.coreset for one in good if one.frame.coreset and not background],
            )


def coresets_of(model: MetaModel, items: Iterable[Item]) -> Iterator[list[Coreset]]:
    """What the model's close look keeps of each, a chunk at a time. They must be readable."""
    with DiskCache() as store:
        frames = _frame_reader(model, [PATCHES], store)
        try:
            for chunk in in_chunks(lambda x: frames.read(x.identified()), items, _FRAMES_A_CHUNK):
                frames.complete(chunk)
                yield [frame.coreset for frame in chunk if frame.coreset]
        except UnreadableImageError as error:
            raise HandfulError(str(error)) from error


def _frame_reader(model: MetaModel, members: Collection[str], store: DiskCache) -> FrameReader:
    kind = ""
    if store.is_on and PATCHES in members:
        member = model.members[PATCHES]
        kind = _digest(_fingerprint(member).hex(), asdict(member.view), _CORESETS).hex()

    def key_of(item: Item) -> bytes | None:
        how = item.decoding.ranges, item.decoding.page, item.decoding.by_brightest
        return _digest(item.digest, how, kind)[:16] if kind and item.digest else None

    return FrameReader(model, members, store, key_of)


def _read(embedder: "_Embedder", frames: FrameReader, item: Item) -> _Reading:
    reading = embedder.read(item := item.identified())
    if reading.image.error is None:
        try:
            reading.frame = frames.read(item)
        except UnreadableImageError as error:
            return _Reading(Seen(item.name, str(error)), {})
    return reading


def _recall(reading: _Reading, members: Collection[str], known: Known | None) -> bool:
    """Give it the `known` features, if it has them."""
    key = reading.image.key_in(known.rows) if known else None
    if not (known and key and known.features.keys() >= set(members)):
        return False
    reading.rows = {name: known.features[name][known.rows[key]] for name in members}
    return True


class _Embedder:
    """An image has one entry for its look, blankness and thumbnail, and one for each member."""

    def __init__(self, model: MetaModel, members: list[str], side: int, store: DiskCache) -> None:
        self._model, self._side, self._store = model, side, store
        self._sides = {name: model.members[name].view.side or side for name in members}
        # Nothing shows when the code of a user's own learner changes.
        self._is_on = store.is_on and all(is_built_in(model.members[m].kind) for m in members)
        self._kinds = [_FACTS, *(_fingerprint(model.members[m]) for m in members if self._is_on)]

    def read(self, item: Item) -> _Reading:
        source = self._source_of(item) if self._is_on and item.digest else None
        facts, *values = self._store.get(self._keys(source)) if source else [None]
        pairs = zip(self._sides, values, strict=False)
        own = {name: np.frombuffer(value, "<f4") for name, value in pairs if value}
        if facts and len(own) == len(self._sides):
            image = Seen(item.name, None, item.digest, facts[:16].hex())
            return _Reading(image, {}, source, bool(facts[16]), facts[17:], own)
        image, views = read_item(item, self._side, self._sides.values())
        if image.error is not None:
            return _Reading(image, {})
        if source and item.identified() != item:  # The file changed while it was read.
            source, own = None, {}
        small = thumbnail(Image.fromarray(views[self._side])).tobytes()
        return _Reading(image, views, source, is_blank(views[self._side]), small, own)

    def complete(self, readings: Sequence[_Reading], remember: bool) -> None:
        """Compute the `rows` that they lack, and cache what was read or computed."""
        batches, entries = dict[tuple[int, ...], Features](), dict[bytes, bytes]()
        for name, side in self._sides.items():
            if lacking := [one for one in readings if name not in one.rows]:
                if (key := (side, *map(id, lacking))) not in batches:  # Members may share work.
                    pixels = np.stack([one.views[side] for one in lacking])
                    batches[key] = self._model.features(pixels, remember)
                for one, row in zip(lacking, batches[key][name], strict=True):
                    one.rows[name] = row
        for one in readings:
            if one.source and one.views:
                facts = bytes.fromhex(one.image.look) + bytes([one.blank]) + one.thumbnail
                values = facts, *(one.rows[name].astype("<f4").tobytes() for name in self._sides)
                entries |= dict(zip(self._keys(one.source), values, strict=True))
        self._store.put(entries)

    def _source_of(self, item: Item) -> bytes:
        how = item.decoding.ranges, item.decoding.page, item.decoding.by_brightest
        others = sorted(pair for pair in self._sides.items() if pair[1] != self._side)
        # The suffix counts, since a camera's raw file is refused by it.
        suffix = Path(item.name).suffix if item.file else self._model.largest_view
        return _digest(item.digest, suffix, self._side, how, *others)

    def _keys(self, source: bytes) -> list[bytes]:
        return [hashlib.sha256(source + kind).digest()[:16] for kind in self._kinds]


def _fingerprint(member: Member) -> bytes:
    """All that a member's features depend on, besides the pixels."""
    from handful.methods.encoders.execution import arithmetic  # It imports torch.

    numbers = arithmetic(member.settings.get("precision", "auto"), own_device().kind)
    metric = member.readout.metric
    whitening = metric and hashlib.sha256(pack_tensors(asdict(metric))).hexdigest()
    return _digest(
        member.kind, member.settings, member.blueprint, member.sha256, whitening, numbers
    )


def _digest(*facts: object) -> bytes:
    return hashlib.sha256(json.dumps([_versions(), facts], sort_keys=True).encode()).digest()


@cache
def _versions() -> dict[str, str]:
    versions = {"handful": _PIPELINE}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
