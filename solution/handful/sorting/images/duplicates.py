"""Finds images that are one picture: saved again, resized, mirrored or turned by right angles."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Integers, Pixels

THUMBNAIL = 32
_COARSE = 8
# Saving again moves no pixel of a thumbnail far, and an animal before a fixed camera does. The
# noise averages out, so the limit in grey levels is this over the image's side.
_NOISE, _COLOUR_NOISE = 1400, 3
_TOLERANCE = 0.25  # The root mean square difference, in units of the images' own contrast.
_MOST_COMPARED = 2500  # Up to here, every pair of images is compared.
_LEAF_IMAGES, _TREES = 256, 8


def thumbnail(image: Image.Image) -> Pixels:
    return np.asarray(image.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR))


def thumbnails_of(images: Pixels) -> Pixels:
    return np.stack([thumbnail(Image.fromarray(image)) for image in images])


def duplicates(thumbnails: Pixels, side: int) -> Integers:
    """For each image, the place of the first that is the same picture.

    `side` is the images' own, or that of the view which the thumbnails were made from. A thumbnail
    that is all black says nothing.
    """
    return joined(len(thumbnails), duplicate_links(thumbnails, side))


def duplicate_links(thumbnails: Pixels, side: int) -> Integers:
    """[links, 2] places, which join every set of `duplicates`."""
    step = THUMBNAIL // _COARSE
    blocks = thumbnails.reshape(-1, _COARSE, step, _COARSE, 3 * step)
    coarse = blocks.sum(axis=(2, 4), dtype=np.float32) / (3 * step**2)
    shown, firsts = np.flatnonzero(coarse.any(axis=(1, 2))), dict[int, int]()
    equal = [(at, firsts.setdefault(hash(thumbnails[at].tobytes()), at)) for at in shown.tolist()]
    shown, links = np.array([*firsts.values()], int), [np.array(equal, int).reshape(-1, 2)]
    for places in (shown[own] for own in _neighbourhoods(coarse[shown])):
        later, earlier, ways = _nearest_earlier(coarse[places], _NOISE / side)
        for way in np.unique(ways):
            pairs = places[np.stack([later, earlier], axis=1)[ways == way]]
            ours, theirs = thumbnails[pairs[:, 0]], _turned(thumbnails[pairs[:, 1]], way)
            links.append(pairs[_are_same(ours, theirs, _NOISE / side)])
    return np.concatenate(links)


def joined(count: int, links: Integers) -> Integers:
    """For each of `count` places, the first one that some chain of the `links` leads to."""
    firsts = np.arange(count)
    while (firsts[links[:, 0]] != firsts[links[:, 1]]).any():
        np.minimum.at(firsts, firsts[links], firsts[links].min(axis=1, keepdims=True))
        while (firsts[firsts] != firsts).any():
            firsts = firsts[firsts]
    return firsts


def _turned(images: np.ndarray, way: int) -> np.ndarray:
    """In one of the eight ways that keep a square."""
    return np.rot90(images[:, ::-1] if way >= 4 else images, way, axes=(1, 2))


def _are_same(ours: Pixels, theirs: Pixels, noise: float) -> np.ndarray:
    gaps, whole = ours.astype(np.float32) - theirs, (1, 2, 3)
    contrast = np.minimum(ours.std(whole, np.float32), theirs.std(whole, np.float32))
    return np.asarray(
        (np.abs(gaps.mean(axis=3)).max(axis=(1, 2), initial=0) <= noise)
        & (np.abs(gaps).max(whole, initial=0) <= _COLOUR_NOISE * noise)
        & (np.square(gaps).mean(whole) <= np.square(_TOLERANCE * contrast))
    )


def _nearest_earlier(coarse: Floats, noise: float) -> tuple[Integers, Integers, Integers]:
    """The images that are within `noise` of an earlier one, that one, and how it is turned."""
    count, coarse = len(coarse), coarse - coarse.mean()
    rows = coarse.reshape(count, -1)
    halves = np.square(rows).sum(axis=1) / 2
    penalty = np.where(np.tri(count, k=-1, dtype=bool), halves, np.float32(np.inf))
    best, places = np.zeros((8, count)), np.zeros((8, count), int)
    for way in range(8):
        fits = rows @ _turned(coarse, way).reshape(count, -1).T - penalty
        places[way] = fits.argmax(axis=1)
        best[way] = fits[np.arange(count), places[way]]
    later = np.flatnonzero(2 * (halves - best.max(axis=0)) <= rows.shape[1] * noise**2)
    ways = best.argmax(axis=0)[later]
    return later, places[ways, later], ways


def _neighbourhoods(coarse: Floats) -> Iterator[Integers]:
    """Small sets of places, such that two duplicates almost surely share one.

    They are the leaves of trees that halve the images again and again along random directions.
    """
    if len(coarse) <= _MOST_COMPARED:
        yield from [np.arange(len(coarse))] * (len(coarse) > 1)
        return
    rows = np.sum([_turned(coarse, way) for way in range(8)], axis=0).reshape(len(coarse), -1)
    random, depth = np.random.default_rng(0), int(np.ceil(np.log2(len(rows) / _LEAF_IMAGES)))
    positions = rows @ random.standard_normal((rows.shape[1], _TREES * depth), np.float32)
    for tree in np.split(positions.T, _TREES):
        leaves = [random.permutation(len(rows))]  # So that many equal images split differently.
        for along in tree:
            ordered = (leaf[along[leaf].argsort(kind="stable")] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        yield from leaves
