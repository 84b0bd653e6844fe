"""A whole pile's features in memory, at two bytes a number."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.core.devices import count_cores
from handful.core.threads import one_blas_thread
from handful.methods.ensemble.image_sets import Features

_PAGE = 1024  # Rows. Growing by pages never copies the table.
_BLOCK = 128  # Rows that fit the CPU's cache as floats.
_MOST_THREADS = 8

T = TypeVar("T")


class FeatureTable:
    """Rows of the members' features. One thread may add rows while others read.

    Each is rounded around the first rows' mean, which moves a confidence by about 0.0001.
    """

    def __init__(self) -> None:
        self._pages: list[tuple[Integers, Floats]] = []
        self._columns: dict[str, slice] = {}
        self._count = 0

    def add(self, features: Features) -> None:
        if not self._columns:
            ends = np.cumsum([0, *(own.shape[1] for own in features.values())]).tolist()
            self._columns = dict(zip(features, map(slice, ends, ends[1:]), strict=True))
            self._centre = np.hstack(list(features.values())).mean(axis=0)
        for row in np.hstack([features[name] for name in self._columns]) - self._centre:
            page, place = divmod(self._count, _PAGE)
            if page == len(self._pages):
                empty = np.empty((_PAGE, len(row)), np.int16), np.empty((_PAGE, 1), np.float32)
                self._pages.append(empty)
            numbers, scales = self._pages[page]
            scales[place] = max(np.abs(row).max(), 1e-12) / np.iinfo(np.int16).max
            numbers[place] = np.rint(row / scales[place])
            self._count += 1

    def features(self, rows: Integers) -> Features:
        found = np.empty((len(rows), self._pages[0][0].shape[1]), np.float32)
        pages, places = np.divmod(rows, _PAGE)
        for page in np.unique(pages):
            numbers, scales = (own[places[pages == page]] for own in self._pages[page])
            found[pages == page] = numbers * scales + self._centre
        return {name: found[:, columns] for name, columns in self._columns.items()}

    @one_blas_thread()
    def map(self, function: Callable[[Features], T], count: int) -> list[T]:
        """What it makes of the first `count` rows, a block at a time."""

        def of_block(start: int) -> T:
            page, place = divmod(start, _PAGE)
            rows = slice(place, place + min(_BLOCK, count - start))
            block = self._pages[page][0][rows] * self._pages[page][1][rows]
            block += self._centre
            return function({name: block[:, columns] for name, columns in self._columns.items()})

        with ThreadPoolExecutor(min(count_cores(), _MOST_THREADS)) as pool:
            return list(pool.map(of_block, range(0, count, _BLOCK)))
