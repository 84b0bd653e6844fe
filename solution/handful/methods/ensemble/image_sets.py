"""Sets of images, as rows of each member's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, submatrices
from handful.methods.heads.base import QuerySets

Features = Mapping[str, Floats]
"""Each member's features of the same images, [images, dimensions]."""


def side_by_side(features: Features, shares: Features) -> Floats:
    """One vector an image: the members' features, with each column weighed by its share."""
    return np.hstack([features[n] * np.sqrt(shares[n]).astype(features[n].dtype) for n in shares])


def stacked(parts: Sequence[Features]) -> Features:
    """Several sets of images as one, with the first's members. A set may be an empty mapping."""
    parts = list(filter(None, parts))
    return {n: np.concatenate([part[n] for part in parts]) for n in parts[0]} if parts else {}


class Part(NamedTuple):
    """Some columns of one member's features, such as one pooling at one depth. By default, all."""

    member: str
    start: int = 0
    stop: int | None = None

    def of(self, features: Features) -> Floats:
        return features[self.member][:, self.start : self.stop]


@dataclass(frozen=True)
class ImageSets:
    """The support sets, or the query sets, of E tasks that draw on one table of features."""

    features: Features
    rows: Integers
    """[E, images a set] places in `features`."""
    _grams: dict[Part, Floats] | None = field(default=None, repr=False)

    @classmethod
    def whole(cls, features: Features, count: int | None = None) -> Self:
        """One set of all the images, or of the first `count`."""
        count = len(next(iter(features.values()))) if count is None else count
        return cls(features, np.arange(count)[None])

    def cached(self) -> Self:
        """The same, but keeping the table's Gram matrices for all sets that are made from it.

        An image that recurs in many tasks is then multiplied once.
        """
        return replace(self, _grams={})

    def at(self, rows: Integers) -> Self:
        """Other sets from the same table."""
        return replace(self, rows=rows)

    def take(self, places: Integers) -> Self:
        """Some of each set's images, at [E, n] places within it."""
        return self.at(np.take_along_axis(self.rows, places, axis=1))

    def first_of(self, member: str) -> Floats:
        """A member's features of the first set, which are not copied if they are the table."""
        rows, table = self.rows[0], self.features[member]
        return table if np.array_equal(rows, np.arange(len(table))) else table[rows]

    def gram(self, part: Part) -> Floats:
        """[E, images, images] inner products within each set."""
        return self._products(part, self)

    def as_queries(self, part: Part, support: "ImageSets") -> QuerySets:
        """What a head needs to know of these images, given each one's support set."""
        return QuerySets(self._products(part, support), self.gram(part))

    def sort_keys(self, member: str) -> Floats:
        """[E, images] numbers that order images by content, so that their given order is moot."""
        return np.asarray(self.features[member].sum(axis=1)[self.rows])

    def _products(self, part: Part, other: "ImageSets") -> Floats:
        if self._grams is None or other.features is not self.features:
            ours = part.of(self.features)[self.rows].astype(np.float64)
            return ours @ (ours if other is self else part.of(other.features)[other.rows]).mT
        if part not in self._grams:
            self._grams[part] = gram_of(part.of(self.features))
        return submatrices(self._grams[part], self.rows, other.rows)
