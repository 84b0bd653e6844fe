"""Finds groups of look-alikes in a pile that has no labels yet."""

import math

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, unit_rows
from .selection import on_main_axes

_AXES = 32
_GROUPS_A_ROOT = 1.2  # More groups than classes, since a pure group is quicker to name.


def look_alike_groups(vectors: Floats) -> list[Integers]:
    """Places in `vectors`, by Ward's clustering. Large groups and typical images come first."""
    from scipy.cluster import hierarchy  # Slow to import.

    if len(vectors) < 2:
        return [np.arange(len(vectors))]
    points = on_main_axes(gram_of(unit_rows(vectors - vectors.mean(axis=0)), np.float32), _AXES)
    count = round(_GROUPS_A_ROOT * math.sqrt(len(points)))
    numbers = hierarchy.fcluster(hierarchy.ward(points), count, "maxclust")
    groups = (np.flatnonzero(numbers == number) for number in np.unique(numbers))
    ranked = (own[np.argsort(-points[own] @ points[own].mean(axis=0))] for own in groups)
    return sorted(ranked, key=len, reverse=True)
