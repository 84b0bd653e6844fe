"""How a frame is resized to a grid of patches, and cut into overlapping tiles."""

import math
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Integers, Pixels

USUAL_PATCHES, FEWEST_PATCHES = 1024, 256
MOST_ZOOM = 2.5  # Enlarging a small frame further shows nothing new.
LARGE = 8000  # Patches at a frame's own size, beyond which the grid grows as the root of that.
MOST_GROWTH = 4
STRIP = 16  # Patches across a long frame, if it has the pixels.
LONGEST = 1024
ONE_TILE = 1300  # Patches. Attention costs the square of their number.
LONE_TILE_SIDE, TILE_SIDE, OVERLAP = 64, 36, 4


class Axis(NamedTuple):
    """The rows or the columns of a grid, in patches."""

    length: int
    tiles: int

    @property
    def tile(self) -> int:
        return math.ceil((self.length + (self.tiles - 1) * OVERLAP) / self.tiles)

    @property
    def starts(self) -> Integers:
        return np.arange(self.tiles) * (self.length - self.tile) // max(self.tiles - 1, 1)

    @property
    def sources(self) -> tuple[Integers, Integers]:
        """For each patch, the tile that has it farthest from an edge, and its place there."""
        places, room = np.arange(self.length), max(self.length - self.tile, 1)
        nearest = ((2 * places + 1 - self.tile) * (self.tiles - 1) + room) // (2 * room)
        tiles = nearest.clip(0, self.tiles - 1)
        return tiles, places - self.starts[tiles]


class Layout(NamedTuple):
    """A frame's grid of patches. It depends on the frame's size alone."""

    rows: Axis
    columns: Axis

    @classmethod
    def of(cls, width: int, height: int, patch: int, usual: int) -> "Layout":
        """With the `usual` number of patches of that side, unless the frame is small or large."""
        own = width * height / patch**2
        growth = min(max(math.sqrt(own / LARGE), 1), MOST_GROWTH) if usual > FEWEST_PATCHES else 1
        count = max(min(usual * growth, MOST_ZOOM**2 * own), FEWEST_PATCHES)
        scale = math.sqrt(count / (width * height))
        if usual > FEWEST_PATCHES:
            scale = max(scale, min(STRIP / min(width, height), 1 / patch))
        scale = min(scale, LONGEST / max(width, height))
        rows, columns = (max(1, math.floor(scale * side + 0.5)) for side in (height, width))
        return cls.of_grid(rows, columns)

    @classmethod
    def of_grid(cls, rows: int, columns: int) -> "Layout":
        longest = LONE_TILE_SIDE if rows * columns <= ONE_TILE else TILE_SIDE
        return cls(*(Axis(side, math.ceil(side / longest)) for side in (rows, columns)))

    def cut(self, frame: Pixels, patch: int) -> Pixels:
        """[tiles, height, width, 3], from a frame that has the grid's size."""
        height, width = self.rows.tile * patch, self.columns.tile * patch
        tops, lefts = self.rows.starts * patch, self.columns.starts * patch
        return np.stack([frame[y : y + height, x : x + width] for y in tops for x in lefts])

    @property
    def sources(self) -> Integers:
        """[rows, columns]: each patch's place among those of all tiles."""
        (down, row), (across, column) = self.rows.sources, self.columns.sources
        tiles = down[:, None] * self.columns.tiles + across
        return np.asarray((tiles * self.rows.tile + row[:, None]) * self.columns.tile + column)
