"""Estimates a teacher's features of an image from a student's, by kernel ridge regression.

A classifier is linear in its features, so this estimates all that it would say of the image too.
"""

from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats
from handful.methods.ensemble.image_sets import Features

_REGULARIZATION = 0.1
_OFFSET = 10.0  # Added to every inner product, it stands for an intercept.


class Guess(NamedTuple):
    """What a student makes of some images, a row each."""

    features: Features
    """The teacher's."""
    strangeness: Floats
    """How much of the student's own features the sample cannot account for."""


class Mimic:
    """Fitted to a sample, of which it has the student's `own` features and the `teacher`'s."""

    def __init__(self, own: Floats, teacher: Features) -> None:
        self._centre, self._spread = own.mean(axis=0), np.sqrt(own.var(axis=0).sum() + 1e-12)
        self._sample, self._teacher = self._standard(own), teacher
        gram = (self._sample @ self._sample.T).astype(float) + _OFFSET
        self._inverse = np.linalg.inv(gram + _REGULARIZATION * np.eye(len(gram)))

    def guess(self, own: Floats) -> Guess:
        rows = self._standard(own)
        products = (rows @ self._sample.T).astype(float) + _OFFSET
        weights = products @ self._inverse
        variances = np.square(rows).sum(axis=1) + _OFFSET - (weights * products).sum(axis=1)
        return self._mixed(weights, variances)

    def held_out(self) -> Guess:
        """Of each image of the sample, from all the others."""
        diagonal = self._inverse.diagonal()
        weights = np.eye(len(diagonal)) - self._inverse / diagonal[:, None]
        return self._mixed(weights, 1 / diagonal - _REGULARIZATION)

    def _standard(self, own: Floats) -> Floats:
        return np.asarray((own - self._centre) / self._spread)

    def _mixed(self, weights: Floats, strangeness: Floats) -> Guess:
        single = weights.astype(np.float32)
        return Guess({name: single @ own for name, own in self._teacher.items()}, strangeness)
