"""Reads a user's own examples and pile for `tune`."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from handful_ingestion.errors import UnreadableImageError

from ..core.arrays import Pixels
from ..core.deadline import Deadline
from ..validation.folds import TUNING_FOLDS, FoldedTask, deal_folds, required_examples, taking_turns
from .base_classes import SIDES
from .duplicates import THUMBNAIL, related_groups, thumbnails_of
from .images import Picture, read_chunks
from .labels import check_class_count, check_classes, latest_labels

# Fitting costs the square of their number in time and memory, and every learner must embed them.
_MOST_IMAGES, _MOST_UNLABELLED = 1500, 1000
_SAMPLED_IMAGES = 8


def side_of(images: Sequence[Picture]) -> int:
    """The examples' own size if they share one, up to what encoders use, and otherwise that.

    So one more example seldom changes it, and the features in the cache stay of use.
    """
    (smallest, largest), sides = SIDES, set[int]()
    for image in images:
        with suppress(UnreadableImageError):  # It is reported when it is read in earnest.
            sides.add(max(smallest, *image.open(largest).size))
        if len(sides) > 1 or max(sides, default=0) >= largest:
            break
    return min(*sides, largest) if len(sides) == 1 else largest


def fingerprint(examples: Sequence[Picture], labels: Sequence[Any], pile: Sequence[Picture]) -> str:
    """Every label and group, the pile's size, and a sample of the images."""
    facts = labels, [example.group for example in examples], len(pile)
    digest = hashlib.sha256(repr(facts).encode())
    for images in (examples, pile):
        for image in images[:: max(1, len(images) // _SAMPLED_IMAGES)]:
            with suppress(UnreadableImageError):
                digest.update(image.open(THUMBNAIL).tobytes())
    return digest.hexdigest()


def read_task(
    examples: Sequence[Picture],
    labels: Sequence[Any],
    pile: Sequence[Picture],
    seed: int,
    deadline: Deadline,
) -> tuple[FoldedTask, Pixels]:
    """The folds, and the examples' images followed by the pile's.

    Of more images than can be used, or read by the `deadline`, a random choice is kept.
    """
    check_class_count(set(labels))
    check_classes(labels, labels)
    random, side = np.random.default_rng(seed), side_of(examples)
    read = _read_examples(examples, labels, side, random, deadline)
    check_classes(labels, [labels[place] for place in read])
    given_order = sorted(read)
    names, keys = [examples[p].name for p in given_order], [read[p][0] for p in given_order]
    settled = latest_labels(names, keys, [labels[place] for place in given_order])
    classes, own_numbers = np.unique(settled, return_inverse=True)
    numbers = np.zeros(len(labels), int)
    numbers[given_order] = own_numbers
    distinct = {key: place for place, (key, _) in read.items()}
    places, seen = list(distinct.values()), set(distinct)
    pixels = [read[place][1] for place in places]
    turns = taking_turns(numbers[places])  # Again, since some may have been unreadable.
    places, pixels = [places[at] for at in turns], [pixels[at] for at in turns]
    groups = [examples[place].group for place in places]
    related = related_groups(list(thumbnails_of(np.stack(pixels))), groups)
    folds = deal_folds(numbers[places], related, np.arange(len(places)) * 1.0, TUNING_FOLDS)

    most = min(_MOST_IMAGES, len(places) + _MOST_UNLABELLED)
    for _, key, image in _readable([pile[at] for at in random.permutation(len(pile))], side):
        if len(pixels) >= most or deadline.passed:
            break
        if key not in seen:
            seen.add(key)
            pixels.append(image)
    names = [examples[place].name for place in places]
    required, given = required_examples(numbers[places]), (len(examples), len(pile))
    task = FoldedTask(names, classes.tolist(), numbers[places], groups, folds, required, given)
    return task, np.stack(pixels)


def _read_examples(
    examples: Sequence[Picture],
    labels: Sequence[Any],
    side: int,
    random: np.random.Generator,
    deadline: Deadline,
) -> dict[int, tuple[str, Pixels]]:
    """By place, the key and pixels of as many as can be used, and of one in each class at least."""
    numbers = np.unique(labels, return_inverse=True)[1]
    order = random.permutation(len(labels))
    order = order[taking_turns(numbers[order])].tolist()
    read, missing = dict[int, tuple[str, Pixels]](), set(numbers.tolist())
    for at, key, image in _readable([examples[place] for place in order], side):
        full = len(read) >= _MOST_IMAGES or deadline.passed
        if full and not missing:
            break
        if numbers[order[at]] in missing or not full:
            missing.discard(numbers[order[at]])
            read[order[at]] = key, image
    return read


def _readable(images: Sequence[Picture], side: int) -> Iterator[tuple[int, str, Pixels]]:
    """The place, key and pixels of each image that can be read."""
    places = itertools.count()
    for chunk, pixels in read_chunks(images, side):
        rows = iter(pixels)
        for decoded, place in zip(chunk, places, strict=False):
            if decoded.error is None:
                yield place, decoded.key, next(rows)
