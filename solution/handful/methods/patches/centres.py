"""Kernel ridge regression from a frame's patches to a map of each class's centres.

The kernel is approximated on a few landmark patches (Williams and Seeger 2001), so a fold is left
out by subtracting its sums. Places and sizes are in patches.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels, gram_of

_AXES, _WHITENING = 32, 0.25
_AROUND = 2.0  # Patches.
_COLOUR, _CONTEXT = 0.6, 0.7  # Their weights beside a patch's own features.
_LANDMARKS, _BANDWIDTH, _REGULARIZATION = 900, 0.3, 0.03
_NEAR_MARKS = 0.3  # How much likelier a landmark is for each class that it is near.
_SPREAD, _LEAST_SPREAD = 0.22, 0.7  # Of a mark's bump: as a share of its size, and in patches.
_SIZE_REGULARIZATION = 1.0
_EDGE, _MOST_RADIUS = 0.25, 16  # A thing ends where its likeness to its middle falls to that share.
_MOST_SAMPLED, _AT_ONCE = 6000, 4096
_FOLDS, FEWEST_FRAMES, STRIPS = 10, 3, 4


class Grid(NamedTuple):
    """A frame's patches."""

    features: Floats
    """[rows, columns, width]."""
    colours: Floats
    """[rows, columns, 6]: each channel's mean and spread, which encoders learn to overlook."""

    @classmethod
    def of(cls, patches: Floats, pixels: Pixels) -> Self:
        rows, columns = patches.shape[:2]
        usual = np.maximum(np.median(pixels[::7, ::7], axis=(0, 1)), 16)  # Lamps and stains differ.
        strips = pixels.reshape(rows, -1, columns, len(pixels) // rows, 3)
        colours = [np.hstack([own.mean((0, 2)) / usual, own.std((0, 2)) / usual]) for own in strips]
        return cls(patches.reshape(rows, columns, -1), np.array(colours, np.float32))

    @property
    def contrast(self) -> Floats:
        """[rows, columns]: how much the colours vary around each patch."""
        means, spreads = np.dsplit(self.colours, 2)
        variances = blurred(means**2 + spreads**2, _AROUND) - blurred(means, _AROUND) ** 2
        return np.asarray(np.sqrt(np.maximum(variances.mean(axis=2), 0)))


class Marks(NamedTuple):
    """The things in one frame."""

    classes: Integers
    centres: Floats
    """[things, 2]: down and across."""
    sizes: Floats
    """[things, 2]: heights and widths."""


@dataclass(frozen=True)
class Projection:
    """Reduces a grid to a few numbers a patch, which include its surroundings."""

    mean: Floats
    axes: Floats
    colour_scales: Floats

    @classmethod
    def fit(cls, grids: Sequence[Grid]) -> Self:
        step = 1 + sum(own.colours[..., 0].size for own in grids) // _MOST_SAMPLED
        features, colours = (
            np.vstack([own.reshape(-1, own.shape[2])[::step] for own in parts])
            for parts in zip(*grids, strict=True)
        )
        variances, axes = np.linalg.eigh(gram_of((features - features.mean(axis=0)).T))
        variances = np.maximum(variances[-_AXES:] / len(features), 1e-9)
        axes = axes[:, -_AXES:] / np.sqrt(
            variances**_WHITENING * sum(variances ** (1 - _WHITENING))
        )
        scales = _COLOUR / np.sqrt(colours.shape[1]) / np.maximum(colours.std(axis=0), 0.01)
        return cls(features.mean(axis=0), axes.astype(np.float32), scales.astype(np.float32))

    def __call__(self, grid: Grid) -> Floats:
        own = [grid.features @ self.axes - self.mean @ self.axes, grid.colours * self.colour_scales]
        points = np.concatenate(own, axis=2)
        return np.concatenate([points, _CONTEXT * blurred(points, 1)], axis=2)


@dataclass(frozen=True)
class CentreMap:
    """The fitted regression."""

    landmarks: Floats
    sharpness: Floats
    weights: Floats
    """[landmarks, classes + 2]. The last two give the logarithms of a size over its class's."""

    def __call__(self, points: Floats) -> Floats:
        """[rows, columns, classes + 2], from a projected grid."""
        rows = [own @ self.weights for own in self.kernels(points.reshape(-1, points.shape[2]))]
        return np.vstack(rows).reshape(*points.shape[:2], -1)

    def kernels(self, points: Floats) -> Iterator[Floats]:
        """[points, landmarks], some rows at a time."""
        squares = np.square(self.landmarks).sum(axis=1)
        for own in np.array_split(points, 1 + len(points) // _AT_ONCE):
            distances = np.square(own).sum(axis=1)[:, None] + squares - 2 * own @ self.landmarks.T
            yield np.exp(-self.sharpness * distances)


def fit_centres(
    frames: Sequence[Floats], marks: Sequence[Marks], usual_sizes: Floats
) -> tuple[CentreMap, list[Floats]]:
    """The regression, and each projected frame's maps from ones that were fitted without them.

    Of one or two frames, strips are held out instead.
    """
    shapes, ways = [own.shape[:2] for own in frames], len(usual_sizes)
    points = np.vstack([own.reshape(-1, own.shape[2]) for own in frames])
    targets = np.vstack([_targets(*own, usual_sizes) for own in zip(shapes, marks, strict=True)])
    folds = np.concatenate([_folds(at, len(frames), own) for at, own in enumerate(shapes)])
    bumps = targets[:, :ways]
    chances = 1 + _NEAR_MARKS * (bumps / np.maximum(bumps.mean(axis=0), 1e-9)).sum(axis=1)
    chosen = np.argsort(np.random.default_rng(0).exponential(1 / chances))[:_LANDMARKS]
    sharpness = np.array([_BANDWIDTH / max(points.var(axis=0).sum(), 1e-9)], np.float32)
    blank = CentreMap(points[chosen], sharpness, np.zeros(0))
    prior = next(blank.kernels(blank.landmarks)).astype(float)
    rows = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    sums = [_sums(blank, points[own], bumps[own]) for own in rows]
    total, held_out = np.sum(sums, axis=0), np.zeros_like(bumps)
    for own, part in zip(rows, sums, strict=True):
        without = replace(blank, weights=_solved(total - part, _REGULARIZATION * prior))
        held_out[own] = without(points[None, own])[0]
    inside = bumps.max(axis=1) > 0.5
    sizes = _sums(blank, points[inside], targets[inside, ways:])
    weights = _solved(total, _REGULARIZATION * prior), _solved(sizes, _SIZE_REGULARIZATION * prior)
    maps = np.split(held_out, np.cumsum(np.prod(shapes, axis=1))[:-1])
    whole = [own.reshape(*shape, ways) for own, shape in zip(maps, shapes, strict=True)]
    return replace(blank, weights=np.hstack(weights)), whole


def side_around(centres: Sequence[Floats], frames: Sequence[Floats]) -> float:
    """That of things which were only pointed at: how far out their patches stay like the middle."""
    usual = np.mean([own.mean(axis=(0, 1)) for own in frames], axis=0)
    sums, counts = np.zeros(_MOST_RADIUS + 2), np.zeros(_MOST_RADIUS + 2)
    for points, frame in zip(centres, frames, strict=True):
        places = np.moveaxis(np.indices(frame.shape[:2]), 0, 2)
        for middle in np.minimum(points.astype(int), places[-1, -1]):
            rings = np.linalg.norm(places - middle, axis=2).round().astype(int).ravel()
            rings = np.minimum(rings, _MOST_RADIUS + 1)
            likeness = (frame - usual) @ (frame[*middle] - usual)
            sums += np.bincount(rings, likeness.ravel(), len(sums))
            counts += np.bincount(rings, minlength=len(sums))
    profile = np.minimum.accumulate(sums / np.maximum(counts, 1))
    return max(2.0, 2 * float(np.interp(-_EDGE * profile[0], -profile, np.arange(len(profile)))))


def blurred(grid: Floats, width: float) -> Floats:
    from scipy.ndimage import gaussian_filter  # Slow to import.

    return np.asarray(gaussian_filter(grid, width, mode="nearest", axes=(0, 1)))


def _targets(shape: tuple[int, ...], marks: Marks, usual_sizes: Floats) -> Floats:
    """[patches, classes + 2]: a bump on each thing, and the size of the one that is highest."""
    ways = len(usual_sizes)
    targets = np.zeros((*shape, ways + 2), np.float32)
    for own, centre, size in zip(*marks, strict=True):
        spreads = np.maximum(_SPREAD * size, _LEAST_SPREAD)
        gaps = (
            (np.arange(n) + 0.5 - at) / by for n, at, by in zip(shape, centre, spreads, strict=True)
        )
        bump = np.outer(*(np.exp(-np.square(gap) / 2) for gap in gaps))
        targets[bump > targets[..., :ways].max(axis=2), ways:] = np.log(size / usual_sizes[own])
        targets[..., own] = np.maximum(targets[..., own], bump * (bump > 1e-4))
    return targets.reshape(-1, ways + 2)


def _folds(frame: int, frames: int, shape: tuple[int, ...]) -> Integers:
    if frames >= FEWEST_FRAMES:
        return np.full(shape, frame % _FOLDS).ravel()
    longer = int(np.argmax(shape))
    return np.asarray(np.indices(shape)[longer] * STRIPS // shape[longer] + frame * STRIPS).ravel()


def _sums(blank: CentreMap, points: Floats, targets: Floats) -> Floats:
    """The normal equations, with their right-hand side as the last columns."""
    kernels = blank.kernels(points)
    parts = zip(kernels, np.array_split(targets, 1 + len(points) // _AT_ONCE), strict=True)
    return np.asarray(sum(own.T.astype(float) @ np.hstack([own, wanted]) for own, wanted in parts))


def _solved(sums: Floats, penalty: Floats) -> Floats:
    count = len(sums)
    weights = np.linalg.solve(sums[:, :count] + penalty + 1e-4 * np.eye(count), sums[:, count:])
    return weights.astype(np.float32)
