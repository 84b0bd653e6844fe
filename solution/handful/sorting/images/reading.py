"""Reads items as pixels: each once, for every view of it that is needed."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

from handful.core.arrays import Pixels
from handful.core.episodes import image_key
from handful.model.member import USUAL_SIDE
from handful_data.errors import UnreadableImageError
from handful_data.images.reading import decoding_threads, resize_smooth
from handful_data.terminal import printable_logger
from .arrays import reduced
from .blanks import is_blank
from .items import Item

SIDES = 16, USUAL_SIDE
"""The least and the most that the examples' size can be."""
CHUNK, _FIRST_CHUNK = 64, 16

T = TypeVar("T")
U = TypeVar("U")

log = printable_logger(__name__)


class Seen(NamedTuple):
    """What became of an item: why it is unreadable, or else what it is known by."""

    name: str
    error: str | None
    digest: str = ""
    look: str = ""
    """The hash of its pixels at the examples' size, for those whose source was not recorded."""
    is_blank: bool = False

    def key_in(self, keys: Collection[str]) -> str | None:
        return next((key for key in (self.digest, self.look) if key in keys), None)


def read_item(item: Item, side: int, others: Iterable[int] = ()) -> tuple[Seen, dict[int, Pixels]]:
    """By their sides, its squares of the examples' `side` and of `others`. None if unreadable."""
    item, sides = item if item.digest else item.identified(), {side, *others}
    try:
        image = item.open(max(sides))
    except UnreadableImageError as error:
        return Seen(item.name, str(error)), {}
    views = {own: resize_smooth(reduced(image, own), own) for own in sides}
    look = image_key(views[side]).hex()
    return Seen(item.name, None, item.digest, look, is_blank(views[side])), views


def in_chunks(read: Callable[[T], U], items: Iterable[T], size: int = CHUNK) -> Iterator[list[U]]:
    """What `read` makes of some items at a time. Threads read the next ones meanwhile.

    The first chunk is smaller, so that progress soon shows.
    """
    remaining = iter(items)
    with ThreadPoolExecutor(decoding_threads()) as pool:
        ahead = pool.map(read, itertools.islice(remaining, min(size, _FIRST_CHUNK)))
        while ready := list(ahead):
            ahead = pool.map(read, itertools.islice(remaining, size))
            yield ready


def report_unreadable(images: Iterable[Seen]) -> None:
    for image in images:
        if image.error is not None:
            log.warning("%s.", image.error.rstrip("."))


def sizes_of(items: Iterable[Item]) -> list[tuple[int, int]]:
    """The width and height of those that can be read."""

    def size(item: Item) -> tuple[int, int] | None:
        with suppress(UnreadableImageError):  # It is reported when it is read in earnest.
            return item.size()
        return None

    return list(filter(None, itertools.chain.from_iterable(in_chunks(size, items))))


def side_of(items: Sequence[Item]) -> int:
    """The examples' own size if they share one, up to what encoders use, and otherwise that.

    So one more example seldom changes it, and the features in the cache stay of use.
    """
    (smallest, largest), sides = SIDES, set[int]()
    for item in items:
        with suppress(UnreadableImageError):  # It is reported when it is read in earnest.
            sides.add(max(smallest, *item.open(largest).size))
        if len(sides) > 1 or max(sides, default=0) >= largest:
            break
    return min(*sides, largest) if len(sides) == 1 else largest
