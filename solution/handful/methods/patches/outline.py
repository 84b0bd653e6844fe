"""Features of an image's shape and size, which squeezing it to a square loses."""

import numpy as np

from handful.core.arrays import Floats, unit_rows

# Radians for a factor of e: the highest tells a square from 3 by 2, and the lowest never wraps.
FREQUENCIES = np.array([0.25, 0.5, 1.0, 2.0])
PARTS = (2 * len(FREQUENCIES), 1.0), (2 * len(FREQUENCIES), 0.25)
"""The width and the prior weight of the shape, and of the size, which any export may change."""


def outline_of(width: int, height: int) -> Floats:
    """Waves over the logarithms of its elongation and its size. Turning it changes neither."""
    angles = np.outer([abs(np.log(width / height)), np.log(width * height) / 2], FREQUENCIES)
    return unit_rows(np.hstack([np.cos(angles), np.sin(angles)]).ravel()).astype(np.float32)
