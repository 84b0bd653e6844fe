"""Searches a pile's frames, here or on workers, but for those whose finds are in the cache."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, replace
from functools import partial
from typing import NamedTuple

from handful.core.plugins import is_own
from handful.sorting.boxes.box import Box, Boxed
from handful.sorting.cluster.means import HERE, Means
from handful.sorting.cluster.workers import Work
from handful.sorting.features.cache import DiskCache
from handful.sorting.features.fingerprints import digest, fingerprint, key_of
from handful.sorting.images.items import Item, decoded_as
from handful_data.terminal import printable_logger
from .detector import Detector
from .storage import manifest_of

_FINDS = 1  # Change it whenever pixels become other finds.
_FRAMES_A_BATCH = 4
_RESIZED = (
    "%s has %d by %d pixels, unlike the marked frames. Things are looked for at the size in "
    "pixels that they had there, so mark frames of this size if it shows the same view."
)

log = printable_logger(__name__)


class _Frame(NamedTuple):
    item: Item
    key: bytes | None
    """Of the entry that the cache lacks for it."""
    found: bytes | None


def search(
    detector: Detector, items: Iterable[Item], means: Means = HERE
) -> Iterator[tuple[Boxed, str | None]]:
    """As `Detector.find`. It reports frames that are unreadable, or of another size."""
    has_warned = False
    for frame, error in _searched(detector, decoded_as(detector.lens.decoding, items), means):
        if error:
            log.warning("%s.", error.rstrip("."))
        elif not has_warned and (has_warned := detector.is_resized(frame.size)):
            log.warning(_RESIZED, frame.item.name, *frame.size)
        means.progress.count([frame.item.name])
        yield frame, error


def _searched(
    detector: Detector, items: Iterable[Item], means: Means
) -> Iterator[tuple[Boxed, str | None]]:
    kinds = detector.second_look.model.kinds if detector.second_look else set()
    with DiskCache(not any(map(is_own, kinds))) as store:
        facts = (manifest_of(detector), fingerprint(detector.lens.member).hex()) * store.is_on
        kind = digest(*facts, _FINDS).hex() if facts else ""
        frames: Iterable[_Frame] = (_look_up(item.identified(), kind, store) for item in items)
        if means.workers:
            run = partial(_search_batch, replace(detector, lens=replace(detector.lens)))
            results = means.workers.map(Work(run, run, _FRAMES_A_BATCH, kinds), frames, _wanted)
            frames = (own._replace(found=found or own.found) for own, found in results)
        for frame, (boxed, error) in _completed(detector, frames):
            is_new = frame.key and not error and frame.item.identified() == frame.item
            store.put({frame.key: _packed(detector, boxed)} if frame.key and is_new else {})
            yield boxed, error


def _look_up(item: Item, kind: str, store: DiskCache) -> _Frame:
    key = key_of(item, kind)
    found = store.get([key])[0] if key else None
    return _Frame(item, None if found else key, found)


def _wanted(frame: _Frame) -> Item | None:
    return frame.item if frame.item.digest and not frame.found else None


def _completed(
    detector: Detector, frames: Iterable[_Frame]
) -> Iterator[tuple[_Frame, tuple[Boxed, str | None]]]:
    for is_found, run in itertools.groupby(frames, lambda frame: bool(frame.found)):
        if is_found:
            yield from ((own, (_unpacked(detector, own), None)) for own in run)
        else:
            ours, theirs = itertools.tee(run)
            yield from zip(ours, detector.find(own.item for own in theirs), strict=True)


def _search_batch(detector: Detector, items: Sequence[Item]) -> list[bytes | None]:
    return [None if error else _packed(detector, frame) for frame, error in detector.find(items)]


def _packed(detector: Detector, frame: Boxed) -> bytes:
    boxes = (replace(box, label=detector.classes.index(box.label)) for box in frame.boxes)
    return json.dumps([frame.size, list(map(astuple, boxes))]).encode()


def _unpacked(detector: Detector, frame: _Frame) -> Boxed:
    (width, height), rows = json.loads(frame.found or b"")
    boxes = [
        replace(box, label=detector.classes[box.label]) for box in itertools.starmap(Box, rows)
    ]
    return Boxed(frame.item, (width, height), boxes)
