"""Finds the examples that show one thing: duplicates, augmented copies and the frames of a burst.

Where an image is as like one of another class, the likeness is the scene's, as under a fixed camera
or among parts from one mould. Those are no copies.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels, unit_rows
from .alignment import black_share, show_parts_of
from .duplicates import duplicate_links, joined

_PROBED = 8  # The closest pairs of a class. Only if a third are copies are the others aligned.
_ROUNDS, _PATIENCE = 12, 3
_ASKED_A_GROUP = 2
_MOST_ALIGNED = 3000  # Pairs, at about two milliseconds each.
_MOST_REMEMBERED = 200_000

_verdicts: dict[tuple[int, int], bool] = {}
"""By two thumbnails' checksums. The labelling page asks again after every label."""


def copies(thumbnails: Pixels, labels: Integers, side: int, vectors: Floats | None) -> Integers:
    """For each example, the place of the one that stands for it and its copies: their original.

    `vectors` are their features, which say which pairs are worth aligning. With none, colours do.
    """
    points = _colours(thumbnails) if vectors is None else vectors
    points = unit_rows(points - points.mean(axis=0))
    same = duplicate_links(thumbnails, side)
    same = _within_classes(same, labels)
    aligner = _Aligner(thumbnails, points @ points.T, labels, same)
    groups = joined(len(labels), np.vstack([same, _within_classes(aligner.links(), labels)]))
    return originals(groups, thumbnails, points)


def originals(groups: Integers, thumbnails: Pixels, points: Floats) -> Integers:
    """For each image, the one of its group that was changed least.

    That has no black corners, and is most like the images that have no copy.
    """
    is_single = np.bincount(groups)[groups] == 1
    usual = points[is_single].mean(axis=0) if is_single.any() else np.zeros(points.shape[1])
    order = np.lexsort((-(points @ usual).round(5), black_share(thumbnails).round(2), groups))
    firsts, places = np.unique(groups[order], return_index=True)
    return np.asarray(order[places][firsts.searchsorted(groups)])


def with_named_groups(groups: Integers, names: Sequence[str | None]) -> Integers:
    """Joins the groups of images that have the same name for their source."""
    firsts: dict[str, int] = {}
    named = [(at, firsts.setdefault(name, at)) for at, name in enumerate(names) if name is not None]
    return joined(len(groups), np.array([*enumerate(groups.tolist()), *named], int).reshape(-1, 2))


def are_aligned(thumbnails: Pixels, pairs: Integers) -> np.ndarray:
    """For each of the [pairs, 2] places, whether one of the two shows a part of the other."""
    sums = {at: crc32(thumbnails[at].tobytes()) for at in np.unique(pairs).tolist()}
    keys = [(min(own), max(own)) for own in ((sums[a], sums[b]) for a, b in pairs.tolist())]
    known = {key: _verdicts.get(key) for key in keys}
    new = {key: at for at, key in enumerate(keys) if known[key] is None}
    ours, theirs = thumbnails[pairs[list(new.values())].T]
    found = show_parts_of(ours, theirs)
    found[~found] = show_parts_of(theirs[~found], ours[~found])
    known |= (verdicts := dict(zip(new, found.tolist(), strict=True)))
    if len(_verdicts) > _MOST_REMEMBERED:
        _verdicts.clear()
    _verdicts.update(verdicts)
    return np.array([known[key] for key in keys], bool)


class _Aligner:
    """Aligns each group with its nearest neighbours, for as long as its class yields copies."""

    def __init__(self, thumbnails: Pixels, alike: Floats, labels: Integers, same: Integers) -> None:
        self._thumbnails, self._labels, self._same = thumbnails, labels, same
        self._alike = alike
        """[images, images], and minus infinity for a pair that has been tried."""
        self._found, self._budget = np.zeros((0, 2), int), _MOST_ALIGNED

    def links(self) -> Integers:
        classes = [np.flatnonzero(self._labels == label) for label in np.unique(self._labels)]
        groups = self._groups()
        probes = [self._closest(own, groups)[:_PROBED] for own in classes]
        are_aligned(self._thumbnails, np.vstack(probes)[:_MOST_ALIGNED])  # Quicker all at once.
        for places, pairs in zip(classes, probes, strict=True):
            idle = 0 if 3 * len(self._try(pairs)) > len(pairs) else _PATIENCE
            for _ in range(_ROUNDS):
                if idle < _PATIENCE:
                    idle = 0 if len(self._try(self._closest(places, self._groups()))) else idle + 1
        groups, linked = joined(len(self._labels), self._found), np.unique(self._found)
        self._budget = _MOST_ALIGNED
        self._try(self._nearest(linked, np.arange(len(groups)), self._labels, groups))
        return self._found

    def _groups(self) -> Integers:
        return joined(len(self._labels), np.vstack([self._same, self._found]))

    def _closest(self, places: Integers, groups: Integers) -> Integers:
        return self._nearest(places, places, groups, groups)

    def _nearest(self, ours: Integers, theirs: Integers, apart: Integers, by: Integers) -> Integers:
        """The closest untried pairs whose `apart` differs, and only a few for each group `by`."""
        alike = self._alike[np.ix_(ours, theirs)]
        alike[apart[ours, None] == apart[theirs]] = -np.inf
        best, asked = alike.max(axis=1, initial=-np.inf), dict[int, list[int]]()
        order = np.argsort(-best, kind="stable")[: np.isfinite(best).sum()]
        for at in order.tolist():
            asked.setdefault(int(by[ours[at]]), []).append(at)
        order = order[np.isin(order, [at for own in asked.values() for at in own[:_ASKED_A_GROUP]])]
        nearest = alike[order].argmax(axis=1) if len(order) else order
        return np.stack([ours[order], theirs[nearest]], axis=1)

    def _try(self, pairs: Integers) -> Integers:
        pairs = pairs[: self._budget]
        self._budget -= len(pairs)
        self._alike[pairs[:, 0], pairs[:, 1]] = self._alike[pairs[:, 1], pairs[:, 0]] = -np.inf
        found = pairs[are_aligned(self._thumbnails, pairs)]
        self._found = np.vstack([self._found, found])
        return np.asarray(found)


def _within_classes(links: Integers, labels: Integers) -> Integers:
    """Less every link of a group that has several classes."""
    groups = joined(len(labels), links)
    return links[~np.isin(groups[links[:, 0]], groups[labels != labels[groups]])]


def _colours(thumbnails: Pixels) -> Floats:
    """Each channel's quantiles in the middle, which turning and cropping change little."""
    edge = thumbnails.shape[1] // 5
    middles = thumbnails[:, edge:-edge, edge:-edge].reshape(len(thumbnails), -1, 3)
    quantiles = np.quantile(middles, np.linspace(0.05, 0.95, 10), axis=1)
    return np.asarray(quantiles.swapaxes(0, 1).reshape(len(thumbnails), -1))
