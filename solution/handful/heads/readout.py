"""The steps between one learner's features and its log-probabilities.

The first is a metric learnt from the base classes: directions in which a class varies count less.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from ..core.arrays import Floats, Integers, log_softmax, unit_rows
from ..core.choices import Mode
from ..core.settings import Settings
from .base import Head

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


def fit_metrics(features: Floats, class_ids: Integers) -> Callable[[MetricSettings], Metric] | None:
    """Decomposes the within-class covariance once, for any shrinkage. None if there is none."""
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
    parts = features.mean(axis=0), directions, values[keep] / mean_variance
    centre, directions, variances = (np.ascontiguousarray(part, np.float32) for part in parts)
    return lambda settings: Metric(centre, directions, (1 + variances / settings.shrinkage) ** -0.5)


@dataclass(frozen=True)
class Readout:
    """A learner's metric, with its head and its logit scale for each query mode."""

    metric: Metric | None
    heads: Mapping[Mode, Head]
    scales: Mapping[Mode, float]
    """Multiplies a head's logits, so that its probabilities are calibrated."""

    def log_probabilities(self, logits: Floats, mode: Mode) -> Floats:
        return log_softmax(self.scales[mode] * logits)


def project(features: Floats, metric: Metric | None) -> Floats:
    """Unit vectors in the space where heads compare images."""
    units = unit_rows(features)
    return units if metric is None else metric.apply(units)
