"""Finds images that are the same, also after resizing or saving again."""

from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Integers, Pixels

THUMBNAIL = 16
TOLERANCE = 0.12  # Of an image's own contrast.
_MOST_COMPARED = 3000  # Up to here, every pair of images is compared.
_LEAF_IMAGES, _TREES = 256, 8


def thumbnail(image: Image.Image) -> Pixels:
    return np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))


def thumbnails_of(images: Pixels) -> Pixels:
    return np.stack([thumbnail(Image.fromarray(image)) for image in images])


def related_groups(thumbnails: Sequence[Pixels], names: Sequence[str | None]) -> Integers:
    """A number for each image, which it shares with its look-alikes and its named group.

    A thumbnail that is all black says nothing.
    """
    numbers = np.arange(len(names))
    named: dict[str | None, list[int]] = {}
    for place, name in enumerate(names):
        named.setdefault(name, []).append(place)
    named.pop(None, None)
    alike = (places for places in look_alikes(thumbnails) if thumbnails[places[0]].any())
    for places in [*alike, *named.values()]:
        numbers[np.isin(numbers, numbers[places])] = numbers[places[0]]
    return numbers


def look_alikes(thumbnails: Sequence[Pixels]) -> list[list[int]]:
    """Groups of two or more places."""
    from scipy.sparse import coo_array, csgraph  # Slow to import, and `predict` does without it.

    if not len(thumbnails):
        return []
    rows = np.stack(thumbnails).reshape(len(thumbnails), -1)
    links = np.concatenate([places[_links(rows[places])] for places in _neighbourhoods(rows)], 1)
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(rows), len(rows)))
    groups: dict[int, list[int]] = {}
    for place, group in enumerate(csgraph.connected_components(graph, directed=False)[1].tolist()):
        groups.setdefault(group, []).append(place)
    return [group for group in groups.values() if len(group) > 1]


def differences(ours: Pixels, theirs: Pixels) -> Floats:
    """[ours, theirs]: how far two thumbnails differ, in units of the fainter one's contrast."""
    a, b = (own.reshape(len(own), -1).astype(np.float32) for own in (ours, theirs))
    a_means, b_means = a.mean(axis=1, keepdims=True), b.mean(axis=1, keepdims=True)
    a, b = a - a_means, b - b_means
    a_own, b_own = np.square(a).sum(axis=1, keepdims=True), np.square(b).sum(axis=1)
    squares = a_own + b_own - 2 * a @ b.T + a.shape[1] * (a_means - b_means.T) ** 2
    return np.asarray(np.sqrt(np.maximum(squares, 0) / np.maximum(np.minimum(a_own, b_own), 1e-6)))


def _neighbourhoods(rows: Pixels) -> Iterator[Integers]:
    """Small sets of places, such that two look-alikes almost surely share one.

    They are the leaves of trees that halve the images again and again along random directions.
    """
    if len(rows) <= _MOST_COMPARED:
        yield np.arange(len(rows))
        return
    random, depth = np.random.default_rng(0), int(np.ceil(np.log2(len(rows) / _LEAF_IMAGES)))
    directions = random.standard_normal((rows.shape[1], _TREES * depth), np.float32)
    blocks = np.array_split(rows, len(rows) // _MOST_COMPARED)
    positions = np.concatenate([block @ directions for block in blocks])
    for tree in np.split(positions.T, _TREES):
        leaves = [random.permutation(len(rows))]  # So that many equal images split differently.
        for along in tree:
            ordered = (leaf[along[leaf].argsort(kind="stable")] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        yield from leaves


def _links(thumbnails: Pixels) -> Integers:
    """[2, links]: each image with its first look-alike, which joins a group of any size."""
    close = differences(thumbnails, thumbnails) <= TOLERANCE
    np.fill_diagonal(close, False)
    linked = np.flatnonzero(close.any(axis=0))
    return np.stack([close.argmax(axis=0)[linked], linked])
