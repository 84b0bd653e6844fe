"""Classes that are known by name, through an image-text encoder (Zhai et al. 2023)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Integers, log_softmax, softmax

MEMBER = "image-text"
"""The model's member whose features are comparable with the names'."""
_WEIGHTS = np.linspace(0, 1, 41)  # Of the encoder's own logit scale.
_MEANINGLESS = 0.75  # The prior probability that the names add nothing to the examples.
_HALF_TRUST = 5  # The number of examples at which their mean counts for half.


@dataclass(frozen=True)
class ClassNames:
    """Some classes, with their names as the encoder reads them."""

    classes: Sequence[Any]
    vectors: Floats
    """[classes, dimensions]. A product with an image's features is its logit."""


class FittedNames:
    """Names as a second opinion, which counts as far as it gets the examples right.

    `classes` has every class, named or not. `labels` are the examples' places in it.
    """

    def __init__(
        self, names: ClassNames, classes: Sequence[Any], features: Floats, labels: Integers
    ) -> None:
        self._vectors, self._ways = names.vectors, len(classes)
        self._columns = [classes.index(name) for name in names.classes]
        self._shown = np.unique(labels)
        logits, self._bias = self._logits(features), np.zeros(len(classes))
        if len(self._shown) == len(classes):  # Some names attract every image of a domain.
            means = np.stack([logits[labels == label].mean(axis=0) for label in self._shown])
            self._bias = means.mean(axis=0) * len(labels) / (len(labels) + _HALF_TRUST)
        rows, logits = np.arange(len(labels)), logits - self._bias
        evidence = np.array([log_softmax(w * logits)[rows, labels].sum() for w in _WEIGHTS])
        self._alone = float(softmax(evidence) @ _WEIGHTS)
        prior = np.where(_WEIGHTS, (1 - _MEANINGLESS) / (len(_WEIGHTS) - 1), _MEANINGLESS)
        posterior = softmax(evidence + np.log(prior))
        self.weight = float(_WEIGHTS[np.searchsorted(posterior.cumsum(), 0.5)])
        """Of the names beside the examples: the posterior's median, which is 0 unless they help."""

    def probabilities(self, features: Floats, from_examples: Floats | None) -> Floats:
        """[images, classes], given the probabilities of the classes that have examples.

        The names alone say how likely it is that an image belongs to any of those.
        """
        logits = self._logits(features) - self._bias
        result = softmax(self._alone * logits)
        if from_examples is not None:
            both = from_examples * softmax(self.weight * logits[:, self._shown])
            share = result[:, self._shown].sum(axis=1, keepdims=True)
            result[:, self._shown] = share * both / both.sum(axis=1, keepdims=True)
        return result

    def _logits(self, features: Floats) -> Floats:
        """A class with no name gets the mean of the others'."""
        named = features.astype(np.float64) @ self._vectors.T
        logits = np.zeros((len(features), self._ways))
        logits[:, self._columns] = named - named.mean(axis=1, keepdims=True)
        return logits
