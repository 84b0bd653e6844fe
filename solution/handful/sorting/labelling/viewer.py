"""What the viewer shows of an image: its pixels, and the frames taken before and after it."""

import io
import os
from contextlib import suppress
from datetime import timedelta
from functools import cache
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.model.member import CLOSE_SIDE
from handful.sorting.images.items import Item
from handful.sorting.predictor.heat import cropped, overlay
from handful_data.errors import UnreadableImageError
from handful_data.files import natural_order
from handful_data.images.reading import Header, read_header
from .project.catalogue import Catalogue

_EACH_WAY, _PIXELS_A_PATCH = 4, 8
_LONGEST_GAP = timedelta(seconds=30)
_LARGEST_SIDE = 16_384  # That browsers draw.


class Neighbours(NamedTuple):
    """An image among those of its folder, in the order of their names."""

    images: list[int]
    is_burst: bool
    """Whether their times say so. If not, they are only the files on either side."""


def picture_of(item: Item, side: int | None) -> bytes:
    """A JPEG that is at most `side` pixels wide and high, or else has every pixel."""
    try:
        if side:
            return item.jpeg(side)
        image = item.open()
    except UnreadableImageError as error:
        raise HandfulError(str(error)) from error
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    image.save(content := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return content.getvalue()


def overlay_of(heat: Floats | None) -> bytes:
    """A PNG, which the browser stretches over the image."""
    heat = np.zeros((1, 1), np.float32) if heat is None else heat
    size = _PIXELS_A_PATCH * heat.shape[1], _PIXELS_A_PATCH * heat.shape[0]
    overlay(heat, size).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def place_in(item: Item, heat: Floats, side: int) -> bytes:
    """A JPEG of the hottest place."""
    try:
        return Item(item.name, pixels=cropped(item.open(CLOSE_SIDE), heat)).jpeg(side)
    except UnreadableImageError as error:
        raise HandfulError(str(error)) from error


def header_of(item: Item) -> Header | None:
    with suppress(UnreadableImageError):
        return read_header(*item.file, item.decoding) if item.file else None
    return None


def neighbours_of(image: int, catalogue: Catalogue) -> Neighbours:
    paths, listed = catalogue.paths, catalogue.listed()
    if image not in listed:
        return Neighbours([image], False)
    start = os.path.join(os.path.dirname(paths[image]), "")
    near = (
        i for i in listed if paths[i].startswith(start) and os.sep not in paths[i][len(start) :]
    )
    order = sorted(near, key=lambda other: natural_order(paths[other][len(start) :]))
    place = order.index(image)
    sides = order[:place][::-1][:_EACH_WAY], order[place + 1 :][:_EACH_WAY]
    header = cache(lambda other: header_of(catalogue.items[other]))

    def within_burst(side: list[int]) -> list[int]:
        for count, pair in enumerate(zip([image, *side], side, strict=False)):
            one, other = (own and own.taken for own in map(header, pair))
            if not (one and other and abs(one - other) <= _LONGEST_GAP):
                return side[:count]
        return side

    is_burst = any(bursts := list(map(within_burst, sides)))
    before, after = bursts if is_burst else sides
    return Neighbours([*before[::-1], image, *after], is_burst)
