"""Turns a map of centres into finds, and sets how high a peak must be from held-out frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats
from .centres import Marks, blurred

_SMOOTHING, _APART = 0.12, 0.8  # Shares of a class's usual size.
_LOWEST = 0.03
_LEAST_SHARE = 0.15  # Of the height at the marks that were learnt from. Lower peaks are noise.
_USUAL_SHARE, _HALF_TRUST = 0.4, 5  # Of that height; and the marks that count as much as it.
_SLOPES, _USUAL_SLOPE, _SLOPE_SPREAD = np.geomspace(1, 12, 12), 4, 0.5
_MIDDLES, _MIDDLE_SPREAD = np.geomspace(1 / 3, 3, 41), 0.4


class Peaks(NamedTuple):
    """Those of one class in one frame, highest first."""

    centres: Floats
    heights: Floats

    def rescored(self, factors: Floats) -> "Peaks":
        order = np.argsort(-(heights := self.heights * factors), kind="stable")
        return Peaks(self.centres[order], heights[order])


class Threshold(NamedTuple):
    """How high one class's peaks must be, and how they then fared on held-out frames."""

    least: float
    middle: float
    """The height at which half the peaks are right."""
    slope: float
    marks: int
    finds: int
    right: int

    def confidence(self, heights: Floats) -> Floats:
        return np.asarray(1 / (1 + (self.middle / heights) ** self.slope))


def peaks_of(bumps: Floats, size: Floats, least: float = _LOWEST) -> Peaks:
    """Of a class of that usual `size`. A peak that is near a higher one is the same thing."""
    from scipy.ndimage import maximum_filter  # Slow to import.

    side = float(np.sqrt(size.prod()))
    smooth = blurred(bumps, _SMOOTHING * side)
    places = np.argwhere((smooth == maximum_filter(smooth, 3)) & (smooth >= least))
    places = places[np.argsort(-smooth[*places.T], kind="stable")]
    heights, padded = smooth[*places.T], np.pad(smooth, 1, mode="edge")
    centres = places + 0.5
    for axis, step in enumerate(np.eye(2, dtype=int)):  # The top of a parabola through three.
        before, after = padded[*(places + 1 - step).T], padded[*(places + 1 + step).T]
        centres[:, axis] += (after - before) / np.maximum(4 * heights - 2 * (before + after), 1e-9)
    # Long things lie every way, so only the shorter side says how close two can be.
    is_kept, reach = np.ones(len(places), bool), _APART * size.min()
    for at, centre in enumerate(centres):
        if is_kept[at]:
            is_kept[at + 1 :] &= np.linalg.norm(centres[at + 1 :] - centre, axis=1) > reach
    return Peaks(centres[is_kept], heights[is_kept])


def hits(found: Floats, centres: Floats, sizes: Floats) -> np.ndarray:
    """Whether each `found` centre lies in one of those boxes that no earlier one has taken."""
    is_free, is_right = np.ones(len(centres), bool), np.zeros(len(found), bool)
    for at, own in enumerate(found):
        gaps = np.abs(centres - own)
        if len(inside := np.flatnonzero(is_free & (gaps <= sizes / 2).all(axis=1))):
            is_free[inside[np.linalg.norm(gaps[inside], axis=1).argmin()]] = False
            is_right[at] = True
    return is_right


def right_among(peaks: Peaks, marks: Marks, label: int) -> np.ndarray:
    """The `hits` among one class's marks."""
    is_own = marks.classes == label
    return hits(peaks.centres, marks.centres[is_own], marks.sizes[is_own])


class Trial(NamedTuple):
    """One class's peaks in all the held-out frames."""

    heights: Floats
    is_right: np.ndarray
    marks: int

    @classmethod
    def of(cls, peaks: Sequence[Peaks], marks: Sequence[Marks], label: int) -> "Trial":
        is_right = [right_among(*own, label) for own in zip(peaks, marks, strict=True)]
        count = sum(int((own.classes == label).sum()) for own in marks)
        return cls(np.concatenate([own.heights for own in peaks]), np.concatenate(is_right), count)

    def least(self, height: float) -> float:
        """The height that finds as many things as were marked, which keeps counts unbiased.

        A few marks move it only part of the way from a share of `height`, which is that of the
        fitted map at the marks.
        """
        count, trust = self.marks, self.marks / (self.marks + _HALF_TRUST)
        ranked = np.append(np.sort(self.heights)[::-1], [_LOWEST] * (count + 1))
        least = max(float(np.sqrt(ranked[count - 1] * ranked[count])), _LEAST_SHARE * height)
        if not self.is_right[self.heights >= least].any():  # Nothing carries over.
            return max(least, height / 2)
        return float(least**trust * (_USUAL_SHARE * height) ** (1 - trust))

    def threshold(self, least: float) -> Threshold:
        is_found = self.heights >= least
        tally = self.marks, int(is_found.sum()), int(self.is_right[is_found].sum())
        middle, slope = _logistic(self.heights / least, self.is_right)
        return Threshold(least, middle * least, slope, *tally)


def _logistic(heights: Floats, is_right: np.ndarray) -> tuple[float, float]:
    """The likeliest middle and slope on the heights' logarithms, with a prior on each."""
    logits = _SLOPES[:, None] * np.log(heights / _MIDDLES[:, None, None])
    losses = np.logaddexp(0, np.where(is_right, -logits, logits)).sum(axis=2)
    losses += np.square(np.log(_MIDDLES[:, None]) / _MIDDLE_SPREAD) / 2
    losses += np.square(np.log(_SLOPES / _USUAL_SLOPE) / _SLOPE_SPREAD) / 2
    middle, slope = np.unravel_index(losses.argmin(), losses.shape)
    return float(_MIDDLES[middle]), float(_SLOPES[slope])
