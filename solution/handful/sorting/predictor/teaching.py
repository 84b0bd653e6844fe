"""Chooses the sample by which a pile teaches a classifier.

It is the images with the lowest digests, so that neither names nor order count, and a copy counts
once.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable

from handful.methods.heads.self_training import FEWEST_QUERIES
from handful.sorting.images.items import Item
from handful.sorting.images.reading import in_chunks

MOST_FITTED = 2000
"""Examples and unlabelled images together. Fitting costs the cube of their number."""


def is_enough(images: int, classes: int) -> bool:
    """Whether a pile of so many is worth learning from."""
    return images >= max(FEWEST_QUERIES, classes)


def lowest(digests: Iterable[str], examples: Collection[str], count: int) -> list[str]:
    return heapq.nsmallest(count, set(digests).difference(examples))


def in_order(items: Iterable[Item], examples: Collection[str], count: int) -> list[Item]:
    """The items from which the first `count` readable ones are to be taken."""
    found: dict[str, Item] = {}
    for item in itertools.chain.from_iterable(in_chunks(Item.identified, items)):
        if item.digest:
            found[item.digest] = item
        if item.pixels is not None and len(found) > 2 * count:  # These fill the memory.
            found = {digest: found[digest] for digest in lowest(found, examples, count)}
    return [found[digest] for digest in lowest(found, examples, len(found))]
