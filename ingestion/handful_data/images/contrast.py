"""Maps the values of deep images, which have more than 8 bits, from black to white."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

PixelRange = tuple[float, float]
"""The values that become black and white."""

_SAMPLED_PIXELS = 100_000
_CLIPPED = 0.001  # Of an image's pixels, at each end.
_FAR = 3.0  # In widths of the other values' range.
_USUAL_WHITES = 1, 255, 1023, 4095, 16383, 65535
OVERSHOOT = 0.15
"""Of white, at each end of a float image, as from bicubic resizing."""


def sample_of(values: NDArray[Any]) -> NDArray[Any]:
    """[pixels, channels]: enough of an image [height, width, channels] to choose a range by."""
    step = max(1, int((values.shape[0] * values.shape[1] / _SAMPLED_PIXELS) ** 0.5))
    return values[::step, ::step].reshape(-1, values.shape[2]).copy()


def shared_range(samples: Sequence[NDArray[Any]]) -> PixelRange:
    """One range for several images, which neither a hot pixel nor a spoilt frame can stretch."""
    ends = np.array([own for own in map(_ends, samples) if own] or [(0.0, 1.0)])
    lows, highs = ends.T
    low, high = np.quantile(lows, 0.25, method="higher"), np.quantile(highs, 0.75, method="lower")
    reach = _FAR * (high - low) if high > low else np.inf
    low, high = lows[lows >= low - reach].min(), highs[highs <= high + reach].max()
    white = _usual_white(low, high, samples[0].dtype)
    # Images that fill a usual range then look exactly like their 8-bit copies.
    if white and high - low >= white / (4 if white == 1 else 2):
        return 0.0, float(white)
    return _widened(low, high)


def own_range(sample: NDArray[Any]) -> PixelRange:
    """For an image that shares no range with others: a usual one, unless that would hide it."""
    low, high = _ends(sample) or (0.0, 1.0)
    white = _usual_white(low, high, sample.dtype)
    if white and (white <= 255 or high - low >= white / 8):
        return 0.0, float(white)
    return _widened(low, high)


def range_by_brightest(values: NDArray[Any]) -> PixelRange:
    """From 0 to the least usual white that its brightest value fits."""
    brightest = np.nan_to_num(values).max()
    if values.dtype.kind == "f":
        return 0, next((white for white in (1, 255, 4095) if brightest <= 2 * white), 65535)
    return 0, next((white for white in (255, 4095) if brightest <= white), 65535)


def to_bytes(values: NDArray[Any], ranges: Sequence[PixelRange]) -> NDArray[np.uint8]:
    """`ranges` has one for each channel, or one for all. NaN becomes black."""
    lows, highs = np.array(ranges, float).T
    if len(ranges) != values.shape[-1]:
        lows, highs = lows.min(), highs.max()
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = (values - lows) * (255 / (highs - lows))
    return np.asarray(np.rint(np.nan_to_num(scaled).clip(0, 255)), np.uint8)


def _ends(sample: NDArray[Any]) -> PixelRange | None:
    values = sample[np.isfinite(sample)].astype(float)
    if not values.size:
        return None
    low, high = np.quantile(values, [_CLIPPED, 1 - _CLIPPED], method="nearest")
    # One value far from all the others marks missing or saturated pixels, however many they are.
    inner = values[(values > values.min()) & (values < values.max())]
    if inner.size:
        least, most = np.quantile(inner, [_CLIPPED, 1 - _CLIPPED], method="nearest")
        if reach := _FAR * (most - least):
            return (least if low < least - reach else low), (most if high > most + reach else high)
    return low, high


def _usual_white(low: float, high: float, dtype: np.dtype[Any]) -> int | None:
    slack = OVERSHOOT if dtype.kind == "f" else 0
    if low < -slack * high:
        return None
    fitting = (w for w in _USUAL_WHITES if high <= w or (high <= w * (1 + slack) and low < w / 2))
    return next(fitting, None)


def _widened(low: float, high: float) -> PixelRange:
    return float(low), float(high if high > low else low + max(1.0, abs(low)))
