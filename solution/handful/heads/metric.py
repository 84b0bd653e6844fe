"""A metric learnt from the base classes: directions in which a class varies count for less."""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from ..core.arrays import Floats, Integers, unit_rows
from ..core.settings import Settings

_MOST_DIRECTIONS = 512


class MetricSettings(Settings):
    """A learner's `metric` object in a hyperparameter file."""

    shrinkage: float = Field(default=2.0, gt=0)
    """Added to the within-class covariance, in units of its mean eigenvalue."""


@dataclass(frozen=True)
class Metric:
    """A whitening of features: it centres them, and scales them along some directions."""

    centre: Floats
    directions: Floats
    """[directions, dimensions], orthonormal."""
    factors: Floats

    def apply(self, features: Floats) -> Floats:
        centred = features - self.centre
        change = (centred @ self.directions.T) * (self.factors - 1)
        return unit_rows(centred + change @ self.directions)


@dataclass(frozen=True)
class Scatter:
    """The within-class covariance, decomposed once for any shrinkage."""

    centre: Floats
    directions: Floats
    variances: Floats

    def metric(self, settings: MetricSettings) -> Metric:
        factors = (1 + self.variances / settings.shrinkage) ** -0.5
        return Metric(self.centre, self.directions, factors)


def within_class_scatter(features: Floats, class_ids: Integers) -> Scatter | None:
    """None if no class has two different rows."""
    _, labels, counts = np.unique(class_ids, return_inverse=True, return_counts=True)
    totals = np.zeros((len(counts), features.shape[1]))
    np.add.at(totals, labels, features)
    residuals = features - (totals / counts[:, None])[labels]
    mean_variance = np.square(residuals).sum() / features.shape[1]
    if mean_variance < 1e-12:
        return None
    tall = residuals.shape[0] >= residuals.shape[1]  # Decompose the smaller product.
    values, vectors = np.linalg.eigh(residuals.T @ residuals if tall else residuals @ residuals.T)
    keep = np.flatnonzero(values > 1e-4 * mean_variance)[-_MOST_DIRECTIONS:]
    directions = vectors[:, keep].T if tall else unit_rows(vectors[:, keep].T @ residuals)
    return Scatter(
        features.mean(axis=0).astype(np.float32),
        np.ascontiguousarray(directions, dtype=np.float32),
        (values[keep] / mean_variance).astype(np.float32),
    )
