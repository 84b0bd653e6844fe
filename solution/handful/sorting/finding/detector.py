"""Learns from marked frames, and finds the same kinds of thing in others."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.core.threads import one_blas_thread
from handful.methods.patches.centres import CentreMap, Marks, Projection, fit_centres, side_around
from handful.methods.patches.peaks import Threshold, peaks_of, threshold_of
from handful.model.looks import PATCHES, with_patches
from handful.model.model import MetaModel
from handful.sorting.boxes.box import Box, Boxed
from handful.sorting.images.items import Item, decoding_for
from handful.training.runs.progress import progress_bar
from handful_data.images.rasters import Decoding
from handful_data.terminal import printable_logger
from .looking import Lens, Looked

MOST_CLASSES, MOST_FRAMES = 50, 300
_FIRST_FRAMES = 8  # They settle the projection, so that no more are held whole.
_LEAST_CONTRAST = 0.3  # Of the faintest mark's.
_MOST_STRETCHED = math.log(3)
_MOST_RESCALED = math.log(1.3)
_RESIZED = (
    "%s has %d by %d pixels, unlike the marked frames. Things are looked for at the size in "
    "pixels that they had there, so mark frames of this size if it shows the same view."
)
_SAME_PLACE, _SAME_SIZE = 0.35, 2  # Two classes' finds are one thing within these shares of a side.

log = printable_logger(__name__)


class Expectation(NamedTuple):
    """How one class's finds fared on marked frames that were held out."""

    marks: int
    precision: float
    """The share of the finds that were right. NaN if there were none."""
    recall: float
    """The share of the marks that were found."""


@dataclass(frozen=True)
class Detector:
    """What was learnt from the marks, as plain data."""

    lens: Lens
    classes: Sequence[Any]
    sizes: Floats
    """[classes, 2]: the usual height and width, in patches."""
    projection: Projection
    centres: CentreMap
    thresholds: Sequence[Threshold]
    least_contrast: float
    """Encoders imagine things in a blank place, so nothing is found where there is less."""
    frames: int
    """How many marked frames it learnt from."""
    frame_sizes: Sequence[tuple[int, int]]

    @classmethod
    def fit(
        cls, model: MetaModel, frames: Sequence[Boxed], given: Decoding, verbose: bool = False
    ) -> "Detector":
        classes = _classes_of(frames := _distinct(frames))
        decoding = decoding_for([own.item for own in frames], given)
        lens = Lens.suiting(with_patches(model).members[PATCHES], frames, decoding)
        items = progress_bar([own.item for own in frames], len(frames), verbose)
        grids = (own.grid or _refuse(own) for own in lens.look(items))
        projection = Projection.fit(first := list(itertools.islice(grids, _FIRST_FRAMES)))
        reduced = [(projection(own), own.contrast) for own in itertools.chain(first, grids)]
        points, contrasts = zip(*reduced, strict=True)
        marks = [_marks(*own, classes) for own in zip(frames, points, strict=True)]
        sizes = np.stack([_usual_size(marks, points, label) for label in range(len(classes))])
        marks = [m._replace(sizes=np.where(m.sizes, m.sizes, sizes[m.classes])) for m in marks]
        centres, held_out = fit_centres(points, marks, sizes)
        fitted = [centres(own) for own in points]
        thresholds = [
            threshold_of(label, size, marks, held_out, _height(label, size, marks, fitted))
            for label, size in enumerate(sizes)
        ]
        shapes = sorted({own.size for own in frames})
        at_marks = [
            c[*m.centres.clip(0, np.array(c.shape) - 1).astype(int).T]
            for c, m in zip(contrasts, marks, strict=True)
        ]
        least = _LEAST_CONTRAST * float(np.concatenate(at_marks).min())
        return cls(
            lens, classes, sizes, projection, centres, thresholds, least, len(frames), shapes
        )

    def find(self, items: Iterable[Item]) -> Iterator[tuple[Boxed, str | None]]:
        """Each frame with its finds, surest first, and with why it is unreadable if it is."""
        has_warned = False
        for own in self.lens.look(items):
            if own.error:
                log.warning("%s.", own.error.rstrip("."))
            elif not has_warned and (has_warned := self._is_resized(own.size)):
                log.warning(_RESIZED, own.item.name, *own.size)
            yield Boxed(own.item, own.size, self._boxes(own) if own.grid else []), own.error

    @property
    def expected(self) -> dict[Any, Expectation]:
        return {
            label: Expectation(x.marks, x.right / (x.finds or math.nan), x.right / x.marks)
            for label, x in zip(self.classes, self.thresholds, strict=True)
        }

    def count(self, boxes: Sequence[Box]) -> dict[Any, int]:
        return {label: sum(box.label == label for box in boxes) for label in self.classes}

    def _is_resized(self, size: tuple[int, int]) -> bool:
        """Whether it has the marked frames' shape and another size, as a copy for the web has."""
        ratios = np.log(np.divide(sorted(size), np.sort(self.frame_sizes)))
        has_shape = (np.ptp(ratios, axis=1) < 0.01).any()
        return bool(has_shape and np.abs(ratios).max(axis=1).min() > _MOST_RESCALED)

    @one_blas_thread()
    def _boxes(self, frame: Looked) -> list[Box]:
        assert frame.grid
        maps, boxes = self.centres(self.projection(frame.grid)), list[Box]()
        maps[frame.grid.contrast < self.least_contrast] = 0
        limits = np.array(frame.size[::-1])
        scale, stretches = (
            limits / maps.shape[:2],
            maps[..., -2:].clip(-_MOST_STRETCHED, _MOST_STRETCHED),
        )
        for at, (label, threshold) in enumerate(zip(self.classes, self.thresholds, strict=True)):
            centres, heights = peaks_of(maps[..., at], self.sizes[at], threshold.least)
            places = np.minimum(centres.astype(int), np.array(maps.shape[:2]) - 1)
            halves = self.sizes[at] * np.exp(stretches[*places.T]) / 2
            starts, ends = (np.clip(scale * (centres + x * halves), 0, limits) for x in (-1, 1))
            rows = np.hstack([starts[:, ::-1], (ends - starts)[:, ::-1]]).round(1).tolist()
            chances = threshold.confidence(heights).tolist()
            boxes += (
                Box(x, y, w, h, label, p) for (x, y, w, h), p in zip(rows, chances, strict=True)
            )
        return _one_class_each(sorted(boxes, key=lambda box: -box.confidence))


def _classes_of(frames: Sequence[Boxed]) -> list[Any]:
    labels = {box.label for own in frames for box in own.boxes}
    if not labels:
        raise HandfulError("Nothing is marked in those frames, so there is nothing to look for.")
    for count, most, what in (
        (len(labels), MOST_CLASSES, "classes"),
        (len(frames), MOST_FRAMES, "frames"),
    ):
        if count > most:
            raise HandfulError(f"{count} {what} are marked, and find learns from at most {most}.")
    return sorted(labels, key=str)


def _distinct(frames: Sequence[Boxed]) -> list[Boxed]:
    """A copy would vouch for its original when that is held out. Their order cannot matter."""
    by_digest = {own.item.identified().digest or own.item.name: own for own in frames}
    named = (
        own._replace(boxes=[replace(x, label="thing") if x.label is None else x for x in own.boxes])
        for _, own in sorted(by_digest.items())
    )
    return list(named)


def _refuse(frame: Looked) -> Any:
    raise HandfulError(f"{frame.error}".rstrip(".") + ". It is one of the marked frames.")


def _marks(frame: Boxed, points: Floats, classes: Sequence[Any]) -> Marks:
    scale = np.divide(points.shape[:2], frame.size[::-1])
    rows = np.array([(*box.centre[::-1], box.height, box.width) for box in frame.boxes])
    centres, sizes = np.hsplit(rows.reshape(-1, 4), 2)
    labels = np.array([classes.index(box.label) for box in frame.boxes], int)
    return Marks(labels, scale * centres, np.where(sizes, np.maximum(scale * sizes, 1), 0))


def _usual_size(marks: Sequence[Marks], frames: Sequence[Floats], label: int) -> Floats:
    sizes = np.vstack([own.sizes[own.classes == label] for own in marks])
    if sizes.any():
        return np.asarray(np.median(sizes[sizes.all(axis=1)], axis=0))
    return np.full(2, side_around([own.centres[own.classes == label] for own in marks], frames))


def _height(label: int, size: Floats, marks: Sequence[Marks], maps: Sequence[Floats]) -> float:
    """The usual one of a class's peaks, in the frames that were learnt from."""
    pairs = zip(marks, maps, strict=True)
    tops = [peaks_of(own[..., label], size).heights[: sum(m.classes == label)] for m, own in pairs]
    return float(np.median(np.concatenate(tops))) if sum(map(len, tops)) else 1.0


def _one_class_each(boxes: Sequence[Box]) -> list[Box]:
    """Less any find that is in the place of a surer one of another class, and about its size."""
    centres = np.array([box.centre for box in boxes]).reshape(-1, 2)
    sides = np.sqrt([box.width * box.height for box in boxes])
    labels, is_kept = np.array([str(box.label) for box in boxes]), np.ones(len(boxes), bool)
    for at, side in enumerate(sides):
        is_same = np.linalg.norm(centres - centres[at], axis=1) < _SAME_PLACE * side
        is_same &= (
            (sides < _SAME_SIZE * side) & (side < _SAME_SIZE * sides) & (labels != labels[at])
        )
        is_kept[at + 1 :] &= ~(is_same[at + 1 :] & is_kept[at])
    return list(itertools.compress(boxes, is_kept))
