"""The steps between one learner's features and its log-probabilities.

The first is a metric learnt from the base classes: directions in which a class varies count less,
and those in which classes differ may count more.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from pydantic import Field

from handful.core.arrays import Floats, Integers, log_softmax, unit_rows
from handful.core.choices import Mode
from handful.core.settings import Settings
from .base import Head

_MOST_DIRECTIONS = 512
_MOST_EMPHASISED = 128
_NEGLIGIBLE = 1e-7


class MetricSettings(Settings):
    """A learner's `metric` object in a hyperparameter file."""

    shrinkage: float = Field(default=2.0, gt=0)
    """Added to the within-class covariance, in units of its mean eigenvalue."""
    emphasis: float = Field(default=0.0, ge=0)
    """How much longer the directions become in which the base classes then differ."""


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
    means = totals / counts[:, None]
    residuals = features - means[labels]
    mean_variance = np.square(residuals).sum() / features.shape[1]
    if mean_variance < 1e-12:
        return None
    tall = residuals.shape[0] >= residuals.shape[1]  # Decompose the smaller product.
    values, vectors = np.linalg.eigh(residuals.T @ residuals if tall else residuals @ residuals.T)
    keep = np.flatnonzero(values > 1e-4 * mean_variance)[-_MOST_DIRECTIONS:]
    directions = vectors[:, keep].T if tall else unit_rows(vectors[:, keep].T @ residuals)
    parts = features.mean(axis=0), directions, values[keep] / mean_variance
    centre, directions, variances = (np.ascontiguousarray(part, np.float32) for part in parts)

    @cache
    def rest_of_means() -> Floats:
        """Orthonormal rows which, with `directions`, span the main axes of the class means."""
        rest = (main := _main_axes(means - centre)) - main @ directions.T @ directions
        return _main_axes(rest)

    def metric(settings: MetricSettings) -> Metric:
        factors = (1 + variances / settings.shrinkage) ** -0.5
        if not settings.emphasis:
            return Metric(centre, directions, factors)
        basis = np.concatenate([directions, rest_of_means()])
        factors = np.pad(factors, (0, len(basis) - len(factors)), constant_values=1)
        between = _main_axes((means - centre) @ basis.T * factors) * factors
        # Only inner products matter, so the root of both steps' square stands for them.
        square = np.diag(factors**2) + ((1 + settings.emphasis) ** 2 - 1) * between.T @ between
        values, vectors = np.linalg.eigh(square)
        arrays = vectors.T @ basis, np.sqrt(values.clip(min=0))
        return Metric(centre, *(np.ascontiguousarray(array, np.float32) for array in arrays))

    return metric


def _main_axes(rows: Floats) -> Floats:
    """Orthonormal rows that span these, or their largest part."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    keep = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=1.0))[-_MOST_EMPHASISED:]
    return unit_rows(vectors[:, keep].T @ rows)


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
