"""Finds images that are the same, also after resizing or saving again."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from ..core.arrays import Integers, Pixels

THUMBNAIL = 16
_TOLERANCE = 0.12  # Of an image's own contrast.
_ROWS_A_BLOCK = 512


def thumbnail(image: Image.Image) -> Pixels:
    return np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))


def thumbnails_of(images: Pixels) -> Pixels:
    return np.stack([thumbnail(Image.fromarray(image)) for image in images])


def related_groups(thumbnails: Sequence[Pixels], names: Sequence[str | None]) -> Integers:
    """A number for each image, which it shares with its look-alikes and its named group."""
    numbers = np.arange(len(names))
    named: dict[str | None, list[int]] = {}
    for place, name in enumerate(names):
        named.setdefault(name, []).append(place)
    named.pop(None, None)
    for places in [*look_alikes(thumbnails), *named.values()]:
        numbers[np.isin(numbers, numbers[places])] = numbers[places[0]]
    return numbers


def look_alikes(thumbnails: Sequence[Pixels]) -> list[list[int]]:
    """Groups of two or more places."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and `predict` does without it.

    if not len(thumbnails):
        return []
    rows = np.stack(thumbnails).reshape(len(thumbnails), -1).astype(np.float32)
    means = rows.mean(axis=1)
    rows -= means[:, None]
    contrasts = np.linalg.norm(rows, axis=1)
    # Only images of about equal contrast can match, which spares most comparisons.
    order = contrasts.argsort()
    rows, means, contrasts = rows[order], means[order], contrasts[order]
    pairs = []
    for start in range(0, len(rows), _ROWS_A_BLOCK):
        block = slice(start, start + _ROWS_A_BLOCK)
        others = slice(
            start, contrasts.searchsorted(contrasts[block][-1] * (1 + _TOLERANCE), "right")
        )
        own = contrasts[block, None] ** 2
        squares = own + contrasts[others] ** 2 - 2 * rows[block] @ rows[others].T
        squares += rows.shape[1] * (means[block, None] - means[others]) ** 2
        close = squares <= _TOLERANCE**2 * own
        first = close.argmax(axis=0)  # One link each joins a group, however large it is.
        linked = np.flatnonzero(close.any(axis=0))
        pairs.append(order[start + np.stack([first[linked], linked])])
    links = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(rows), len(rows)))
    groups: dict[int, list[int]] = {}
    for place, group in enumerate(csgraph.connected_components(graph, directed=False)[1].tolist()):
        groups.setdefault(group, []).append(place)
    return [group for group in groups.values() if len(group) > 1]
