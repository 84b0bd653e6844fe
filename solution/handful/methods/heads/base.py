"""The interface of a head: it is fitted to support sets, and then answers queries.

Heads see only inner products of features, so their cost does not grow with the number of
dimensions, and concatenating several learners' features is a weighted sum. Every array holds E
tasks at once, each with S support images of N classes, and Q queries.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from handful.core.arrays import Floats, diagonals
from handful.core.choices import MODES, Mode
from handful.core.settings import Settings

TINY = 1e-9


@dataclass(frozen=True)
class SupportSets:
    """The labelled images of E tasks, each with S images of N classes.

    Attributes:
        gram: The inner products of their features, [E, S, S].
        labels: One-hot, [E, S, N].
    """

    gram: Floats
    labels: Floats

    @property
    def size(self) -> int:
        return int(self.labels.shape[1])

    @property
    def ways(self) -> int:
        return int(self.labels.shape[2])

    @property
    def sizes(self) -> Floats:
        """[E, 1, N]: each class's number of images."""
        return np.asarray(self.labels.sum(axis=1, keepdims=True))

    @property
    def shots(self) -> Floats:
        """[E, S, 1]: the size of each image's class."""
        return np.asarray(self.labels @ self.sizes.mT)

    @property
    def class_means(self) -> Floats:
        """[E, S, N] weights that average each class's images."""
        return np.asarray(self.labels / self.sizes)

    @property
    def centre(self) -> Floats:
        """[E, S, 1] weights that give the mean of the class means."""
        return np.asarray(self.class_means.mean(axis=2, keepdims=True))

    def standardised(self) -> tuple["SupportSets", Floats]:
        """Centred and scaled to a mean square length of 1, with the [E, 1, 1] divisor."""
        gram = centred(self.gram, self.centre)
        variance = mean_square_length(gram)
        return replace(self, gram=gram / variance), variance


@dataclass(frozen=True)
class QuerySets:
    """The Q images that each of E tasks asks about.

    Attributes:
        to_support: The inner products of their features with the support images', [E, Q, S].
        gram: Those among the queries, [E, Q, Q].
    """

    to_support: Floats
    gram: Floats


FittedHead = Callable[[QuerySets], Floats]
"""Gives logits [E, Q, N] on any scale: calibration comes afterwards."""


class Head(Settings):
    """A few-shot classification method. Its fields are its settings, and it keeps no state.

    Implement `fit`, and name the subclass in a hyperparameter file as `"kind": "module:Class"`.

    Attributes:
        modes: The query modes that it serves, by default all. In `independent` mode, a query's
            logits must not depend on the other queries.
    """

    kind: ClassVar[str]
    modes: ClassVar[tuple[Mode, ...]] = MODES

    @abstractmethod
    def fit(self, support: SupportSets, mode: Mode) -> FittedHead:
        """Return a function from `handful.QuerySets` to finite logits [E, Q, N], on any scale."""


@dataclass(frozen=True)
class LinearMap:
    """A fitted head whose logits are affine in a query's inner products with the support."""

    weights: Floats
    """[E, S, N]."""
    bias: Floats
    """[E, 1, N]."""

    def __call__(self, queries: QuerySets) -> Floats:
        return np.asarray(queries.to_support @ self.weights + self.bias)


class InductiveHead(Head):
    """A head that answers each query alone, by a linear map, and so can be exported."""

    @abstractmethod
    def solve(self, support: SupportSets) -> LinearMap:
        """The map for standardised support sets, and queries that are standardised with them."""

    def fit(self, support: SupportSets, mode: Mode = "independent") -> LinearMap:
        standardised, variance = support.standardised()
        solved, centre = self.solve(standardised), support.centre
        # The standardisation is folded into the map, so that it takes queries as they come.
        weights = (solved.weights - centre * solved.weights.sum(axis=1, keepdims=True)) / variance
        return LinearMap(weights, solved.bias - centre.mT @ support.gram @ weights)


def whole_gram(support: SupportSets, queries: QuerySets) -> Floats:
    """[E, S + Q, S + Q] inner products of all images, support first."""
    return np.block([[support.gram, queries.to_support.mT], [queries.to_support, queries.gram]])


def split_gram(gram: Floats, labels: Floats) -> tuple[SupportSets, QuerySets]:
    """The inverse of `whole_gram`."""
    size = labels.shape[1]
    queries = QuerySets(gram[:, size:, :size], gram[:, size:, size:])
    return SupportSets(gram[:, :size, :size], labels), queries


def centred(gram: Floats, weights: Floats | None = None) -> Floats:
    """The Gram matrices after moving the origin to the images' mean, or a weighted one."""
    if weights is None:
        weights = np.full((*gram.shape[:2], 1), 1 / gram.shape[1])
    to_centre = gram @ weights
    return np.asarray(gram - to_centre - to_centre.mT + weights.mT @ to_centre)


def unit_length(gram: Floats) -> Floats:
    """The Gram matrices after scaling every image to length 1: their cosines."""
    lengths = np.sqrt(np.maximum(diagonals(gram), TINY))
    return np.asarray(gram / lengths / lengths.mT)


def cosines_to(gram: Floats, prototypes: Floats) -> Floats:
    """[E, images, N] cosines of unit vectors to their sums with the weights [E, images, N]."""
    products = gram @ prototypes
    squares = (prototypes * products).sum(axis=1, keepdims=True)
    return np.asarray(products / np.sqrt(np.maximum(squares, TINY)))


def mean_square_length(gram: Floats) -> Floats:
    """[E, 1, 1], and never zero."""
    return np.asarray(np.maximum(diagonals(gram).mean(axis=1, keepdims=True), TINY))
