"""Chooses the sample by which a pile teaches a classifier, and tests whether it has helped.

The sample is the images with the lowest digests, so that neither names nor order count.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence, Sized

import numpy as np

from handful.core.arrays import Pixels
from handful.methods.ensemble.image_sets import Features, stacked
from handful.methods.heads.self_training import FEWEST_QUERIES
from handful.model.classifier import Classifier
from handful.sorting.images.copies import copies
from handful.sorting.images.items import Item
from handful.sorting.images.reading import in_chunks
from handful.training.runs.progress import progress_bar
from .support import PileSample, Support, sketches

MOST_FITTED = 2000
"""Examples and unlabelled images together. Fitting costs the cube of their number."""
_STANDARD_ERRORS = 2  # A pile nearly always helps, so only clear harm counts.


def is_enough(images: int, classes: int) -> bool:
    """Whether a pile of so many is worth learning from."""
    return images >= max(FEWEST_QUERIES, classes)


def lowest(digests: Iterable[str], examples: Collection[str], count: int) -> list[str]:
    return heapq.nsmallest(count, set(digests).difference(examples))


def identified(items: Iterable[Item], verbose: bool = False) -> Iterator[Item]:
    """Each with its digest. Reading a large pile's files for that takes a while."""
    chunks = in_chunks(lambda item: item if item.digest else item.identified(), items)
    total = len(items) if isinstance(items, Sized) else 0
    return progress_bar(itertools.chain.from_iterable(chunks), total, verbose, "Listing")


def in_order(items: Iterable[Item], examples: Collection[str], count: int) -> list[Item]:
    """The `identified` items from which the first `count` readable ones are to be taken."""
    found: dict[str, Item] = {}
    for item in items:
        if item.digest:
            found[item.digest] = item
        if item.pixels is not None and len(found) > 2 * count:  # These fill the memory.
            found = {digest: found[digest] for digest in lowest(found, examples, count)}
    return [found[digest] for digest in lowest(found, examples, len(found))]


def sample_of(
    support: Support, keys: Sequence[str], features: Features, thumbnails: Pixels
) -> PileSample | None:
    """These images, less copies of each other and of examples, if that leaves enough.

    Copies would vouch for each other's guesses.
    """
    if not is_enough(len(keys), len(support.classes)):
        return None
    examples, count = support.only(support.rows_in_use), len(support.rows_in_use)
    vectors = sketches(stacked([features, examples.features]))
    pictures = np.concatenate([thumbnails, examples.thumbnails])
    originals = copies(pictures, np.zeros(len(keys) + count, int), support.side, vectors)
    rows = np.setdiff1d(originals[: len(keys)], originals[len(keys) :])
    if not is_enough(len(rows), len(support.classes)):
        return None
    return PileSample([keys[row] for row in rows], {n: own[rows] for n, own in features.items()})


def has_misled(taught: Classifier, alone: Classifier) -> bool:
    """Whether held-out examples fare clearly worse with the pile, each class counting alike."""
    ours, theirs = taught.trials, alone.trials
    places, *at = np.intersect1d(ours.places, theirs.places, return_indices=True)
    labels = taught.columns[0, places]
    with_pile, without = (
        own.logits[0, rows].argmax(axis=1) == labels
        for own, rows in zip((ours, theirs), at, strict=True)
    )
    losses = (1.0 * without - with_pile) / np.bincount(labels)[labels]
    return bool(losses.sum() > _STANDARD_ERRORS * np.linalg.norm(losses))
