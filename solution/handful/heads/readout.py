"""The steps between one learner's features and its log-probabilities."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..core.arrays import Floats, log_softmax, unit_rows
from ..core.choices import Mode
from .base import Head
from .metric import Metric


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
