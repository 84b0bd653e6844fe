"""Fits a detector to marked frames, and judges it on each of them, held out in turn."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats
from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.methods.patches.centres import Grid, Marks, Projection, fit_centres, side_around
from handful.methods.patches.peaks import Peaks, Trial, peaks_of
from handful.model.looks import PATCHES, with_patches
from handful.model.model import MetaModel
from handful.sorting.boxes.box import Boxed
from handful.sorting.images.items import Item, decoding_for
from handful.training.runs.progress import progress_bar
from handful_data.images.rasters import Decoding
from .detector import Detector
from .looking import Lens, Looked

MOST_CLASSES, MOST_FRAMES = 50, 300
UNNAMED = "thing"
"""The class of marks that have none."""
_FIRST_FRAMES = 8  # They settle the projection, so that no more are held whole.
_LEAST_CONTRAST = 0.3  # Of the faintest mark's.


class Fitted(NamedTuple):
    """A detector, and what it was judged on."""

    detector: Detector
    items: Sequence[Item]
    marks: Sequence[Marks]
    held_out: Sequence[Sequence[Peaks]]
    """For each class, its peaks in each frame."""


def lens_for(model: MetaModel, frames: Sequence[Boxed], given: Decoding) -> Lens:
    """It refuses frames that cannot be learnt from."""
    _classes_of(frames := _distinct(frames))
    decoding = decoding_for([own.item for own in frames], given)
    return Lens.suiting(with_patches(model).members[PATCHES], frames, decoding)


def fit_detector(
    lens: Lens, frames: Sequence[Boxed], verbose: bool = False, deadline: Deadline | None = None
) -> Fitted:
    """It raises `TimeoutError` if the frames are not read by a `deadline`."""
    classes = _classes_of(frames := _distinct(frames))
    items = [own.item for own in frames]
    grids = (_grid(own, deadline) for own in lens.look(progress_bar(items, len(items), verbose)))
    projection = Projection.fit(first := list(itertools.islice(grids, _FIRST_FRAMES)))
    reduced = [(projection(own), own.contrast) for own in itertools.chain(first, grids)]
    points, contrasts = zip(*reduced, strict=True)
    marks = [_marks(*own, classes) for own in zip(frames, points, strict=True)]
    sizes = np.stack([_usual_size(marks, points, label) for label in range(len(classes))])
    marks = [m._replace(sizes=np.where(m.sizes, m.sizes, sizes[m.classes])) for m in marks]
    centres, maps = fit_centres(points, marks, sizes)
    held_out = [[peaks_of(own[..., at], size) for own in maps] for at, size in enumerate(sizes)]
    fitted, thresholds = [centres(own) for own in points], []
    for label, peaks in enumerate(held_out):
        trial = Trial.of(peaks, marks, label)
        thresholds.append(trial.threshold(trial.least(_height(label, sizes[label], marks, fitted))))
    at_marks = [
        c[*m.centres.clip(0, np.array(c.shape) - 1).astype(int).T]
        for c, m in zip(contrasts, marks, strict=True)
    ]
    least = _LEAST_CONTRAST * float(np.concatenate(at_marks).min())
    learnt = classes, sizes, projection, centres, thresholds, least
    detector = Detector(lens, *learnt, len(frames), sorted({own.size for own in frames}))
    return Fitted(detector, items, marks, held_out)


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
        own._replace(boxes=[replace(x, label=UNNAMED) if x.label is None else x for x in own.boxes])
        for _, own in sorted(by_digest.items())
    )
    return list(named)


def _grid(frame: Looked, deadline: Deadline | None) -> Grid:
    if frame.grid is None:
        raise HandfulError(f"{frame.error}".rstrip(".") + ". It is one of the marked frames.")
    if deadline and deadline.passed:
        raise TimeoutError
    return frame.grid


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
