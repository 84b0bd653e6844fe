"""Reads a user's own examples and pile for `tune`."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from handful.core.arrays import Pixels
from handful.core.deadline import Deadline
from handful.methods.validation.folds import FoldedTask, taking_turns
from handful.sorting.images.blanks import BlankWatch
from handful.sorting.images.copies import copies, with_named_groups
from handful.sorting.images.duplicates import thumbnails_of
from handful.sorting.images.items import Item
from handful.sorting.images.labels import NoClass, check_class_count, check_classes, latest_labels
from handful.sorting.images.reading import in_chunks, read_item, report_unreadable, side_of
from handful_data.errors import UnreadableImageError

# Fitting costs the square of their number in time and memory, and every learner must embed them.
_MOST_IMAGES, _MOST_UNLABELLED = 1500, 1000
_SAMPLED_IMAGES, _SAMPLED_SIDE = 8, 16


def task_fingerprint(examples: Sequence[Item], labels: Sequence[Any], pile: Sequence[Item]) -> str:
    """Every label and group, the pile's size, and a sample of the images.

    Examples of no class are left out, as a table may have them whatever the run began with.
    """
    kept = [place for place, label in enumerate(labels) if not isinstance(label, NoClass)]
    examples, labels = [examples[place] for place in kept], [labels[place] for place in kept]
    facts = labels, [example.group for example in examples], len(pile)
    digest = hashlib.sha256(repr(facts).encode())
    for images in (examples, pile):
        for image in images[:: max(1, len(images) // _SAMPLED_IMAGES)]:
            with suppress(UnreadableImageError):
                digest.update(image.open(_SAMPLED_SIDE).tobytes())
    return digest.hexdigest()


def read_task(
    examples: Sequence[Item],
    labels: Sequence[Any],
    pile: Sequence[Item],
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
    turns = taking_turns(numbers[places])  # Again, since some may have been unreadable.
    places = [places[at] for at in turns]
    digests, pixels = [read[p][0] for p in places], [read[p][1] for p in places]
    groups = [examples[place].group for place in places]
    firsts = copies(thumbnails_of(np.stack(pixels)), numbers[places], side, None)
    related = with_named_groups(firsts, groups)
    most = min(_MOST_IMAGES, len(places) + _MOST_UNLABELLED)
    for _, key, image in _readable([pile[at] for at in random.permutation(len(pile))], side):
        if len(pixels) >= most or deadline.passed:
            break
        if key not in seen:
            seen.add(key)
            digests.append(key)
            pixels.append(image)
    names, given = [examples[place].name for place in places], (len(examples), len(pile))
    task = FoldedTask.dealt(names, classes.tolist(), numbers[places], related)
    task = replace(task, groups=groups, given=given, digests=digests)
    return task, np.stack(pixels)


def count_unread(task: FoldedTask) -> int:
    """The examples that could have been used, of a task whose reading ran out of time."""
    return min(task.given[0], _MOST_IMAGES) - len(task.labels)


def _read_examples(
    examples: Sequence[Item],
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


def _readable(images: Sequence[Item], side: int) -> Iterator[tuple[int, str, Pixels]]:
    """The place, digest and pixels of each image that can be read."""
    chunks = in_chunks(partial(read_item, side=side), images)
    with BlankWatch() as blanks:
        for place, (seen, views) in enumerate(itertools.chain.from_iterable(chunks)):
            report_unreadable([seen])
            if views:
                blanks.see(seen.name, views[side], seen.is_blank)
                yield place, seen.digest, views[side]
