"""Checks the labels of a support set, and settles those that contradict each other."""

from collections.abc import Collection, Sequence
from typing import Any

from handful_ingestion.terminal import printable_logger

from ..core.errors import HandfulError

MOST_CLASSES = 2000  # Fitting takes memory by the square of their number.
_CHANGES_SHOWN = 10

log = printable_logger(__name__)


def check_class_count(classes: Collection[Any]) -> None:
    if len(classes) > MOST_CLASSES:
        raise HandfulError(f"There are {len(classes)} classes, and the limit is {MOST_CLASSES}.")


def check_classes(given: Collection[Any], readable: Collection[Any]) -> None:
    """Refuse labels that cannot make a predictor."""
    if lost := set(given) - set(readable):
        raise HandfulError(f"The class {min(lost, key=str)!r} has no readable image.")
    if not readable:
        raise HandfulError("The support set has no images.")
    if len({isinstance(label, str) for label in readable}) > 1:
        raise HandfulError("Labels must be all names or all numbers.")
    if len(classes := list(set(readable))) < 2:
        raise HandfulError(f"A support set needs two classes or more, not {classes}.")


def latest_labels(
    names: Sequence[str], keys: Sequence[str], labels: Sequence[Any], first_new: int = 0
) -> list[Any]:
    """The labels, once each image from `first_new` on has given its own to its earlier copies."""
    latest = {keys[place]: place for place in range(first_new, len(keys))}
    sources = [latest.get(key, place) for place, key in enumerate(keys)]
    changes = {new: old for old, new in zip(labels, sources, strict=True) if old != labels[new]}
    for place, old in list(changes.items())[:_CHANGES_SHOWN]:
        log.warning(
            "%s was an example of %s, and is now one of %s.", names[place], old, labels[place]
        )
    if len(changes) > _CHANGES_SHOWN:
        log.warning("%d more examples changed their class.", len(changes) - _CHANGES_SHOWN)
    settled = [labels[place] for place in sources]
    if gone := ", ".join(sorted(map(str, set(labels) - set(settled)))):
        if len(set(settled)) < 2:
            raise HandfulError(f"That leaves one class, as {gone} has only copies of its images.")
        log.warning("These classes have no example left, and are gone: %s", gone)
    return settled
