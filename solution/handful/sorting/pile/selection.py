"""Chooses the images most worth labelling, by uncertainty herding (Bae et al. 2024).

An image is worth as much as it would newly cover of the images around it, each weighed by the
doubt about its class. With no labels, that picks typical images of each part of the pile.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from handful.core.arrays import Floats, unit_rows
from handful.sorting.images.duplicates import duplicates

_WIDTH = 0.3  # Of the kernel, in cosine distance.
_SURE_WEIGHT = 0.3  # Of an image whose class is beyond doubt, against one in full doubt.
_LEAST_AXES = 32
_SAME_FEATURES = 0.95  # The cosine of images that would teach the same.
_SIDE = 128  # Allows for as much noise as saving so small an image again makes.


def choose(
    pile: Mapping[str, Any], labelled: Mapping[str, Any], count: int, ways: int = 0
) -> list[int]:
    """Places in the `pile`, best first. None is a near-duplicate of another, or of a labelled one.

    Both have `vectors` and `thumbnails`, and the pile a `doubt` from 0 to 1. `ways` is the number
    of classes met so far.
    """
    size, vectors = len(pile["vectors"]), np.concatenate([pile["vectors"], labelled["vectors"]])
    units = unit_rows(vectors - vectors.mean(axis=0))
    cosines = units @ units.T
    firsts = duplicates(np.concatenate([pile["thumbnails"], labelled["thumbnails"]]), _SIDE)
    twins = (cosines[:, :size] > _SAME_FEATURES) | (firsts[:, None] == firsts[:size])
    taken = twins[size:].any(axis=0)
    points = on_main_axes(cosines, max(_LEAST_AXES, 2 * ways))
    kernel = np.exp((points @ points[:size].T - 1) / _WIDTH).astype(np.float32)
    kernel, covered = kernel[:size], kernel[size:].max(axis=0, initial=0)
    # An image counts for less in a crowd, so that a rare class can compete with a common one.
    worth = _SURE_WEIGHT + (1 - _SURE_WEIGHT) * pile["doubt"]
    weights = (worth / kernel.sum(axis=1)).astype(np.float32)
    gains, chosen = np.maximum(kernel - covered, 0) @ weights, list[int]()
    while len(chosen) < count and not taken.all():
        chosen.append(best := int(np.where(taken, -np.inf, gains).argmax()))
        taken |= twins[best]
        near = np.flatnonzero(kernel[best] > covered)
        lost = np.minimum(kernel[near], kernel[best, near, None]) - covered[near, None]
        gains -= weights[near] @ np.maximum(lost, 0)
        covered[near] = kernel[best, near]
    return chosen


def on_main_axes(gram: Floats, axes: int) -> Floats:
    """Unit rows along the first principal axes, half whitened, from the centred Gram matrix.

    The lesser axes hold mostly noise, and the first few would drown a small class.
    """
    basis = np.random.default_rng(0).standard_normal((len(gram), 2 * axes), np.float32)
    for _ in range(4):  # Subspace iteration: a full decomposition would take seconds.
        basis = np.linalg.qr(gram @ basis)[0]
    values, turn = np.linalg.eigh(basis.T @ gram @ basis)
    return unit_rows(basis @ turn[:, -axes:] * np.maximum(values[-axes:], 0) ** 0.25)
