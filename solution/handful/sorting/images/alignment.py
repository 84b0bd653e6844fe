"""Tells whether one thumbnail shows a part of another, turned, mirrored, shifted or cropped.

A search lays the middle of the first over the second, the Lucas-Kanade method refines the fit, and
then the fine detail must agree everywhere. Faint texture counts as much as outlines do, since two
leaves of one tree have the same outline. Positions run from -0.5 to 0.5 across a thumbnail.
"""

from functools import cache
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Pixels, unit_rows
from .duplicates import THUMBNAIL

_RADIUS, _RINGS, _ANGLES = 0.32, 4, 32  # Of the middle that is searched for.
_SCALES, _SHIFTS = (1.15, 1, 0.87, 0.76, 0.66), np.arange(-4, 5) * 0.045
_TRIED, _STEPS = 2, 3
_LEAST_AGREEMENT = 0.94  # The correlation of the detail.
_MOST_GREY_LEVELS = 16  # By which any one place may differ.
_LEAST_OVERLAP = 0.2
_FAINT, _BLACK = 0.3, 3  # Grey levels: of detail that is noise, and of the fill after a turn.
_AT_ONCE = 64

_CENTRES = (np.arange(THUMBNAIL, dtype=np.float32) + 0.5) / THUMBNAIL - 0.5
_GRID = np.stack([*np.meshgrid(_CENTRES, _CENTRES, copy=False)]).reshape(2, -1)
_POINTS = np.vstack([_GRID, np.ones_like(_GRID[:1])])
_MIDDLE = np.hypot(*_GRID) < 1.15 * _RADIUS


def show_parts_of(ours: Pixels, theirs: Pixels) -> np.ndarray:
    """For each pair, whether our thumbnail is theirs seen as closely or closer."""
    found: list[Any] = [np.zeros(0, bool)]
    for start in range(0, len(ours), _AT_ONCE):
        a, b = (own[start : start + _AT_ONCE].mean(3, np.float32) for own in (ours, theirs))
        warps = _search(_band(a, 1, 3), _band(b, 1, 3)).reshape(-1, 2, 3)
        a, b = a.repeat(_TRIED, axis=0), b.repeat(_TRIED, axis=0)
        for widths in (1, 3), (0.5, 1.5):
            warps = _refined(_band(a, *widths), _band(b, *widths), warps)
        found.append(_agree(a, b, warps).reshape(-1, _TRIED).any(axis=1))
    return np.concatenate(found)


def black_share(thumbnails: Pixels) -> Floats:
    """Turning an image leaves black corners."""
    return np.asarray((thumbnails.max(axis=3) <= _BLACK).mean(axis=(1, 2)))


def _search(ours: Floats, theirs: Floats) -> Floats:
    """[pairs, tried, 2, 3]: the affine maps from our positions to theirs that fit best."""
    angles, count = np.arange(_ANGLES), len(ours)
    middle, windows, in_windows = _samplers()
    orders = np.vstack([angles - angles[:, None], angles[:, None] - angles]) % _ANGLES
    rings = (ours.reshape(count, -1) @ middle).reshape(count, _RINGS, _ANGLES)
    turned = rings[:, :, orders].swapaxes(1, 2).reshape(count, len(orders), -1)
    parts = (theirs.reshape(count, -1) @ in_windows).reshape(count, len(windows), -1)
    fits = _standardised(turned) @ _standardised(parts).mT
    best = np.argsort(-fits.max(axis=2), axis=1)[:, :_TRIED]
    scale, x, y = np.moveaxis(windows[np.take_along_axis(fits.argmax(axis=2), best, axis=1)], 2, 0)
    turn, mirror = scale * np.exp(2j * np.pi * best / _ANGLES), np.where(best < _ANGLES, 1, -1)
    rows = [turn.real, -mirror * turn.imag, x], [turn.imag, mirror * turn.real, y]
    return np.array(rows, np.float32).transpose(2, 3, 0, 1)


@cache
def _samplers() -> tuple[Floats, Floats, Floats]:
    """The matrix that reads rings round the middle, each window, and the one for their rings."""
    from scipy.sparse import csc_array  # Slow to import.

    radii = _RADIUS * np.arange(1, _RINGS + 1) / _RINGS
    rings = np.outer(radii, np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)).ravel()
    windows = np.array([(s, x, y) for s in _SCALES for x in _SHIFTS for y in _SHIFTS])
    windows = windows[np.abs(windows[:, 1:]).max(axis=1) + _RADIUS * windows[:, 0] < 0.51]

    def sampler(points: np.ndarray) -> Floats:
        places, weights = _neighbours(np.stack([points.real, points.imag]))
        columns = np.broadcast_to(np.arange(len(points)), places.shape)
        entries = weights.ravel().astype(np.float32), (places.ravel(), columns.ravel())
        return csc_array(entries, shape=(THUMBNAIL**2, len(points)))  # type: ignore[no-any-return]

    spread = windows[:, :1] * rings + windows[:, 1:2] + 1j * windows[:, 2:]
    return sampler(rings), windows, sampler(spread.ravel())


def _refined(ours: Floats, theirs: Floats, warps: Floats) -> Floats:
    count, points = len(ours), _POINTS[:, _MIDDLE]
    wanted = ours.reshape(count, -1)[:, _MIDDLE]
    down, across = (
        own.reshape(count, 1, -1)[..., _MIDDLE] for own in np.gradient(ours, axis=(1, 2))
    )
    lengths = np.maximum(wanted.std(axis=1) * np.sqrt(wanted.shape[1]), 1e-3)[:, None, None]
    slopes = THUMBNAIL * np.concatenate([across * points, down * points], axis=1) / lengths
    solver = np.linalg.solve(slopes @ slopes.mT + np.eye(6, dtype=np.float32) / 100, slopes)
    for _ in range(_STEPS):
        errors = _standardised(wanted) - _standardised(_sampled(theirs, warps @ points))
        warps = warps + warps[:, :, :2] @ (solver @ errors[..., None]).reshape(count, 2, 3)
    return warps


def _agree(ours: Floats, theirs: Floats, warps: Floats) -> np.ndarray:
    positions, whole = warps @ _POINTS, (1, 2)
    theirs = _sampled(theirs, positions).reshape(ours.shape)
    is_shown = (np.abs(positions).max(axis=1) < 0.47).reshape(ours.shape)
    is_shown &= np.minimum(ours, theirs) > _BLACK
    # Blurring carries the edges of what is shown a little inwards.
    is_shown[:, [0, -1]] = is_shown[:, :, [0, -1]] = False
    shown = (_blurred(is_shown.astype(np.float32), 1) > 0.985).astype(np.float32)
    area = np.maximum(shown.sum(whole, keepdims=True), 1)
    details = (_band(own, 0.7, 1.4) for own in (ours, theirs))
    evened = (shown * own / (np.sqrt(_blurred(own**2, 1.5)) + _FAINT) for own in details)
    a, b = (_standardised(own.reshape(len(own), -1)) for own in evened)
    agreement = (a * b).sum(axis=1)
    # A copy may have been made brighter, or given more contrast.
    a, b = (_blurred(own, 0.7) for own in (ours, theirs))
    a, b = (shown * (own - (shown * own).sum(whole, keepdims=True) / area) for own in (a, b))
    gain = (a * b).sum(whole, keepdims=True) / np.maximum((b * b).sum(whole, keepdims=True), 1e-3)
    return np.asarray(
        (agreement >= _LEAST_AGREEMENT)
        & (np.abs(a - gain * b).max(whole) <= _MOST_GREY_LEVELS)
        & (shown.mean(whole) >= _LEAST_OVERLAP)
    )


def _sampled(images: Floats, positions: Floats) -> Floats:
    """[images, points] at the [images, 2, points] positions."""
    places, weights = _neighbours(positions.swapaxes(0, 1))
    places += THUMBNAIL**2 * np.arange(len(images), dtype=places.dtype)[:, None]
    return np.asarray((images.ravel()[places] * weights).sum(axis=0))


def _neighbours(positions: Floats) -> tuple[np.ndarray, Floats]:
    """[4, ...]: the pixels round each of the [2, ...] positions, and their bilinear weights."""
    exact = np.clip(THUMBNAIL * (np.nan_to_num(positions) + 0.5) - 0.5, 0, THUMBNAIL - 1.001)
    (column, row), (x, y) = exact.astype(np.int32), exact - np.floor(exact)
    first = row * THUMBNAIL + column
    places = np.stack([first, first + 1, first + THUMBNAIL, first + THUMBNAIL + 1])
    return places, np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y])


def _standardised(rows: Floats) -> Floats:
    return unit_rows(rows - rows.mean(axis=-1, keepdims=True))


def _band(images: Floats, finest: float, coarsest: float) -> Floats:
    return _blurred(images, finest) - _blurred(images, coarsest)


def _blurred(images: Floats, width: float) -> Floats:
    """By a Gaussian of that many pixels."""
    kernel = np.exp(-np.square(THUMBNAIL * (_CENTRES - _CENTRES[:, None]) / width) / 2)
    kernel[kernel < 1e-4] = 0  # Denormal numbers are slow.
    kernel /= kernel.sum(axis=1, keepdims=True)
    return np.asarray(kernel @ images @ kernel.T)
