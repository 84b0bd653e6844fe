"""The one kind of box: for a person's marks, a detector's regions and Handful's own finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from handful.sorting.images.items import Item


@dataclass(frozen=True)
class Box:
    """A part of an upright image, in pixels from its top left corner. A point has no size.

    Attributes:
        x, y: Its own top left corner.
        label: Its class, or None.
        confidence: The chance that it is right. NaN for a person's mark.
    """

    x: float
    y: float
    width: float = 0
    height: float = 0
    label: Any = None
    confidence: float = math.nan

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def is_point(self) -> bool:
        return not (self.width or self.height)


class Boxed(NamedTuple):
    """An image with its boxes, of which it may have none."""

    item: Item
    size: tuple[int, int]
    """Its width and height, upright."""
    boxes: Sequence[Box]
