"""Sets of images, as rows of each member's features."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..core.arrays import Floats, Integers, gram_of, submatrices
from ..heads.base import QuerySets

Features = Mapping[str, Floats]
"""Each member's features of the same images, [images, dimensions]."""


@dataclass(frozen=True)
class ImageSets:
    """The support sets, or the query sets, of E tasks that draw on one table of features.

    Sets that are made from each other share the table's Gram matrices, so that an image which
    recurs in many tasks is multiplied once.
    """

    features: Features
    rows: Integers
    """[E, images a set] places in `features`."""
    _grams: dict[str, Floats] = field(default_factory=dict, repr=False)

    @classmethod
    def whole(cls, features: Features, count: int) -> Self:
        """One set of all `count` images."""
        return cls(features, np.arange(count)[None])

    def at(self, rows: Integers) -> Self:
        """Other sets from the same table."""
        return replace(self, rows=rows)

    def gram(self, member: str) -> Floats:
        """[E, images, images] inner products within each set."""
        return submatrices(self._table_gram(member), self.rows, self.rows)

    def as_queries(self, member: str, support: "ImageSets") -> QuerySets:
        """What a head needs to know of these images, given each one's support set."""
        if support.features is self.features:
            products = self._table_gram(member)
        else:
            products = self.features[member].astype(np.float64) @ support.features[member].T
        return QuerySets(submatrices(products, self.rows, support.rows), self.gram(member))

    def _table_gram(self, member: str) -> Floats:
        if member not in self._grams:
            self._grams[member] = gram_of(self.features[member])
        return self._grams[member]
