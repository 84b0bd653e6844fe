"""Finds, in other frames, the kinds of thing that were marked in a few."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats
from handful.core.threads import one_blas_thread
from handful.methods.patches.centres import CentreMap, Projection
from handful.methods.patches.peaks import Peaks, Threshold, peaks_of
from handful.sorting.boxes.box import Box, Boxed
from handful.sorting.images.items import Item
from .looking import Lens, Looked
from .second_look import SecondLook, crops_at

_MOST_STRETCHED = math.log(3)
_MOST_RESCALED = math.log(1.3)
_SAME_PLACE, _SAME_SIZE = 0.35, 2  # Two classes' finds are one thing within these shares of a side.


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
    second_look: SecondLook | None = None
    """If `tune` has trained it."""

    def find(self, items: Iterable[Item]) -> Iterator[tuple[Boxed, str | None]]:
        """Each frame with its finds, surest first, and with why it is unreadable if it is."""
        for own in self.lens.look(items):
            yield Boxed(own.item, own.size, self._boxes(own) if own.grid else []), own.error

    @property
    def expected(self) -> dict[Any, Expectation]:
        return {
            label: Expectation(x.marks, x.right / (x.finds or math.nan), x.right / x.marks)
            for label, x in zip(self.classes, self.thresholds, strict=True)
        }

    def count(self, boxes: Sequence[Box]) -> dict[Any, int]:
        return {label: sum(box.label == label for box in boxes) for label in self.classes}

    def is_resized(self, size: tuple[int, int]) -> bool:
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
            centres, heights = self._peaks(frame, maps, at)
            places = np.minimum(centres.astype(int), np.array(maps.shape[:2]) - 1)
            halves = self.sizes[at] * np.exp(stretches[*places.T]) / 2
            starts, ends = (np.clip(scale * (centres + x * halves), 0, limits) for x in (-1, 1))
            rows = np.hstack([starts[:, ::-1], (ends - starts)[:, ::-1]]).round(1).tolist()
            chances = threshold.confidence(heights).tolist()
            boxes += (
                Box(x, y, w, h, label, p) for (x, y, w, h), p in zip(rows, chances, strict=True)
            )
        return _one_class_each(sorted(boxes, key=lambda box: -box.confidence))

    def _peaks(self, frame: Looked, maps: Floats, label: int) -> Peaks:
        """Those of that class that are high enough."""
        size, least, second = self.sizes[label], self.thresholds[label].least, self.second_look
        if second is None:
            return peaks_of(maps[..., label], size, least)
        assert frame.pixels is not None
        peaks = peaks_of(maps[..., label], size, least / second.reach(label))
        crops = crops_at(frame.pixels, peaks.centres, size, self.lens.member.view.patch)
        centres, heights = peaks.rescored(second.factors(crops, label))
        return Peaks(centres[heights >= least], heights[heights >= least])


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
