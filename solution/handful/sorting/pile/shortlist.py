"""Keeps a bounded share of a stream of images: those that rank highest by any of some scores."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = Mapping[str, NDArray[Any]]
"""Arrays with a row for each image."""


class Shortlist:
    """`quotas` names the columns to rank by, and how many images each of them may keep."""

    def __init__(self, quotas: Mapping[str, int]) -> None:
        self._quotas = quotas
        self._parts: list[Columns] = []

    def add(self, columns: Columns) -> None:
        self._parts.append(columns)
        if _count(self._parts) > 1.5 * sum(self._quotas.values()):
            self._parts = [self.columns()]

    def columns(self) -> Columns:
        """Of the images that are kept, in their order. Empty if none was added."""
        if not self._parts:
            return {}
        whole = {key: np.concatenate([part[key] for part in self._parts]) for key in self._parts[0]}
        kept = np.zeros(_count([whole]), bool)
        for key, quota in self._quotas.items():
            ranked = np.argsort(-whole[key], kind="stable")
            kept[ranked[~kept[ranked]][:quota]] = True
        return {key: column[kept] for key, column in whole.items()}


def _count(parts: Sequence[Columns]) -> int:
    return sum(len(next(iter(part.values()))) for part in parts)
