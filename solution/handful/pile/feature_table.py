"""A whole pile's features in memory, at a byte a number."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..core.arrays import Floats, Integers
from ..core.devices import count_cores
from ..ensemble.image_sets import Features

_PAGE = 1024  # Rows. Growing by pages never copies the table.
_BLOCK = 64  # Rows that fit the CPU's cache as floats.
_MOST_THREADS = 8


class FeatureTable:
    """Rows of the members' features side by side. One thread may add rows while others read.

    Each row is rounded to 8 bits around the first rows' mean, which moves it by about a hundredth
    of its distance from there.
    """

    def __init__(self) -> None:
        self._pages: list[tuple[Integers, Floats]] = []
        self._edges: dict[str, slice] = {}
        self._centre: Floats = np.zeros(0, np.float32)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, features: Features) -> None:
        if not self._edges:
            ends = np.cumsum([0, *(own.shape[1] for own in features.values())]).tolist()
            self._edges = dict(zip(features, map(slice, ends, ends[1:]), strict=True))
            self._centre = self.joined(features).mean(axis=0)
        for row in self.joined(features) - self._centre:
            page, place = divmod(self._count, _PAGE)
            if page == len(self._pages):
                empty = np.empty((_PAGE, len(row)), np.int8), np.empty((_PAGE, 1), np.float32)
                self._pages.append(empty)
            numbers, scales = self._pages[page]
            scales[place] = max(np.abs(row).max(), 1e-12) / 127
            numbers[place] = np.rint(row / scales[place])
            self._count += 1

    def joined(self, columns: Features) -> Floats:
        """Arrays by member, side by side in this table's order."""
        return np.concatenate([columns[name] for name in self._edges], axis=-1, dtype=np.float32)

    def vectors(self, rows: Integers) -> Floats:
        """[rows, columns]."""
        found = np.empty((len(rows), len(self._centre)), np.float32)
        for vector, row in zip(found, rows.tolist(), strict=True):
            numbers, scales = self._pages[row // _PAGE]
            np.multiply(numbers[row % _PAGE], scales[row % _PAGE], out=vector)
        found += self._centre
        return found

    def features(self, rows: Integers) -> Features:
        vectors = self.vectors(rows)
        return {name: vectors[:, columns] for name, columns in self._edges.items()}

    def times(self, matrix: Floats, count: int) -> Floats:
        """The first `count` rows, multiplied by a matrix [columns, n]."""
        matrix = np.ascontiguousarray(matrix, np.float32)

        def of_page(start: int) -> Floats:
            numbers, scales = (own[: count - start] for own in self._pages[start // _PAGE])
            blocks = np.split(numbers, range(_BLOCK, len(numbers), _BLOCK))
            products = [block.astype(np.float32) @ matrix for block in blocks]
            return np.asarray(np.concatenate(products) * scales)

        with ThreadPoolExecutor(min(count_cores(), _MOST_THREADS)) as pool:
            pages = list(pool.map(of_page, range(0, count, _PAGE)))
        return np.asarray(np.concatenate(pages) + self._centre @ matrix)
