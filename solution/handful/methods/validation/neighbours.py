"""Finds which classes look alike, from pixels alone.

Validation episodes are fixed before any learner has started. A learner's own features would also
pick the very classes that it confuses, and so favour its rivals.
"""

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels, gram_of, one_hot, unit_rows

_SIDE, _CELLS = 32, 4
_LEVELS = 4  # Of each channel, in the histogram of colours.


def class_likeness(images: Pixels, classes: Integers) -> Floats:
    """[classes, classes]: the mean cosine of their layouts, edges and colours."""
    rows, columns = (np.linspace(0, n - 1, _SIDE).round().astype(int) for n in images.shape[1:3])
    small = images[:, rows[:, None], columns]
    grey = small.mean(axis=3, keepdims=True)
    edges = [abs(grey - np.roll(grey, step, (1, 2))) for step in ((0, 1), (1, 0), (1, 1), (1, -1))]
    bins = (small // (256 // _LEVELS)).reshape(len(small), -1, 3) @ _LEVELS ** np.arange(3)
    colours = np.sqrt([np.bincount(own, minlength=_LEVELS**3) for own in bins])
    members = one_hot(classes, int(classes.max()) + 1)
    descriptors = _by_cell(small), _by_cell(np.concatenate(edges, axis=3)), colours
    means = ((members / members.sum(axis=0)).T @ descriptor for descriptor in descriptors)
    return np.asarray(np.mean([gram_of(unit_rows(m - m.mean(axis=0))) for m in means], axis=0))


def _by_cell(planes: np.ndarray) -> Floats:
    cells = planes.reshape(len(planes), _CELLS, _SIDE // _CELLS, _CELLS, _SIDE // _CELLS, -1)
    return np.asarray(cells.mean(axis=(2, 4)).reshape(len(planes), -1))
