"""Turns a map of centres into finds, and sets how high a peak must be from held-out frames."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats
from .centres import Marks, blurred

_SMOOTHING, _APART = 0.12, 0.8  # Shares of a class's usual size.
_LOWEST = 0.03
_LEAST_SHARE = 0.15  # Of the height at the marks that were learnt from. Lower peaks are noise.
_SLOPES, _USUAL_SLOPE, _SLOPE_SPREAD = np.geomspace(1, 12, 12), 4, 0.5
_MIDDLES, _MIDDLE_SPREAD = np.geomspace(1 / 3, 3, 41), 0.4


class Peaks(NamedTuple):
    """Those of one class in one frame, highest first."""

    centres: Floats
    heights: Floats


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


def threshold_of(
    label: int, size: Floats, marks: Sequence[Marks], held_out: Sequence[Floats], height: float
) -> Threshold:
    """The one that finds as many things in the `held_out` maps as were marked.

    That keeps counts unbiased, and with few marks it is steadier than the one with the best F1.
    `height` is that of the fitted map at the marks.
    """
    peaks = [peaks_of(own[..., label], size) for own in held_out]
    things = [(own.centres[own.classes == label], own.sizes[own.classes == label]) for own in marks]
    is_right = np.concatenate([hits(p.centres, *own) for p, own in zip(peaks, things, strict=True)])
    heights, count = np.concatenate([own.heights for own in peaks]), sum(len(x) for x, _ in things)
    around = np.append(np.sort(heights)[::-1], [_LOWEST] * (count + 1))[count - 1 : count + 1]
    least = max(float(np.sqrt(around.prod())), _LEAST_SHARE * height)
    if not is_right[heights >= least].any():  # Nothing was learnt that carries over.
        least = max(least, height / 2)
    is_found = heights >= least
    tally = count, int(is_found.sum()), int(is_right[is_found].sum())
    middle, slope = _logistic(heights / least, is_right)
    return Threshold(least, middle * least, slope, *tally)


def _logistic(heights: Floats, is_right: np.ndarray) -> tuple[float, float]:
    """The likeliest middle and slope on the heights' logarithms, with a prior on each."""
    logits = _SLOPES[:, None] * np.log(heights / _MIDDLES[:, None, None])
    losses = np.logaddexp(0, np.where(is_right, -logits, logits)).sum(axis=2)
    losses += np.square(np.log(_MIDDLES[:, None]) / _MIDDLE_SPREAD) / 2
    losses += np.square(np.log(_SLOPES / _USUAL_SLOPE) / _SLOPE_SPREAD) / 2
    middle, slope = np.unravel_index(losses.argmin(), losses.shape)
    return float(_MIDDLES[middle]), float(_SLOPES[slope])
