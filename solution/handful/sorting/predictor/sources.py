"""Finds the images of a predictor's examples, of which it has kept only the features."""

import itertools
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from handful.sorting.images.items import Item, decoded_as, file_item
from handful.sorting.images.reading import in_chunks, read_item
from handful_data.files import Folder
from .support import Support


def sources_of(support: Support, others: Iterable[Item] = ()) -> dict[int, Item]:
    """By row, each example that is still where it was, or among the `identified` `others`."""
    here, keys = Folder(Path()), set(support.keys)
    pairs = zip(support.names, support.groups, strict=True)
    items = [file_item(here, name, group) for name, group in pairs]
    chunks = in_chunks(partial(read_item, side=support.side), decoded_as(support.decoding, items))
    seen = (image for image, _ in itertools.chain.from_iterable(chunks))
    moved = {item.digest: item for item in others if item.digest in keys}
    found = (
        item if image.key_in([key]) else moved.get(key)
        for item, image, key in zip(items, seen, support.keys, strict=True)
    )
    return {row: item for row, item in enumerate(found) if item}
