"""The labels of a support set: reads and checks them, and settles those that contradict."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from handful.core.errors import HandfulError
from handful_data.datasets import Dataset, DatasetPath, read_dataset
from handful_data.errors import NoLabelsError
from handful_data.tables.label_table import UNKNOWN
from handful_data.tables.sheets import TABLE_SUFFIXES
from handful_data.terminal import printable_logger
from handful_data.text import counted, tidy
from .items import Item, as_handful_error, each_of, file_item, items_at, items_in, items_of

MOST_CLASSES = 2000  # Fitting takes memory by the square of their number.
_CHANGES_SHOWN = 10

T = TypeVar("T")

log = printable_logger(__name__)


class NoClass(str):
    """The label of an example that is of none of the classes. It is learnt like any other."""


NO_CLASS = NoClass(UNKNOWN)


def labelled(
    support: Any, labels: Iterable[Any] | None, side: int = 0, pile: Iterable[Item] = ()
) -> tuple[list[Item], list[Any]]:
    """The items and labels of a support set, in any form that `Model.fit` takes.

    A table's images that have moved are looked for in the `pile`.
    """
    if labels is not None:
        found, given = list(items_of(support, side)), list(map(plain_label, labels))
        if len(found) != len(given):
            raise HandfulError(
                f"There are {counted(len(found), 'image')} but {counted(len(given), 'label')}."
            )
        return found, given
    if isinstance(support, str | os.PathLike):
        with as_handful_error():
            try:
                dataset = read_dataset(support, (item.name for item in pile if item.file))
            except NoLabelsError:
                if not (flat := _of_one_class(support)):
                    raise
                return flat
        pairs = [
            (_example(dataset, file), label)
            for label, files in [*dataset.classes.items(), (NO_CLASS, dataset.of_no_class)]
            for file in files
        ]
        if len(pairs) > len(pairs := teachable(pairs)):
            log.warning("A class is named %s, so the rows of no class are left out.", UNKNOWN)
    elif isinstance(support, Mapping):
        pairs = [(x, plain_label(c)) for c, held in support.items() for x in items_of(held, side)]
    else:
        pairs, names = [], getattr(support, "classes", None)  # As torchvision's datasets have.
        for place, pair in enumerate(each_of(support)):
            if not isinstance(pair, tuple | list) or len(pair) < 2:
                raise HandfulError("These images need labels: pass them too, one for each image.")
            label = plain_label(pair[1])
            label = names[label] if names is not None and isinstance(label, int) else label
            pairs += [(item, label) for item in items_in(pair[0], place, side)]
    return [item for item, _ in pairs], [label for _, label in pairs]


def _example(dataset: Dataset, file: str) -> Item:
    item = file_item(dataset.files, file, dataset.groups.get(file), dataset.drawn.get(file, ""))
    return replace(item, marks=tuple(own[:4] for own in dataset.marks.get(file, ())))


def _of_one_class(path: str | os.PathLike[str]) -> tuple[list[Item], list[Any]] | None:
    """The images of a flat folder or zip, whose name is their class. None if it has a table."""
    if not (os.path.isdir(path) or Path(path).suffix.lower() == ".zip"):
        return None
    items = list(items_at(DatasetPath.of(path), again=True))
    folders = {Path(os.path.abspath(item.name)).parent for item in items}
    names = items[0].file[0].names if items and items[0].file else ()
    tables = tuple(set(TABLE_SUFFIXES) - {".txt"})
    if len(folders) != 1 or any(name.lower().endswith(tables) for name in names):
        return None
    return items, [tidy(folders.pop().name.removesuffix(".zip"))] * len(items)


def plain_label(label: Any) -> Any:
    label = label.item() if hasattr(label, "item") else label
    if not isinstance(label, str | int | float) or label != label:
        raise HandfulError(f"A label must be a name or a number, not {label!r}.")
    return label


def teachable(pairs: Iterable[tuple[T, Any]]) -> list[tuple[T, Any]]:
    """Less the examples of no class, if a real class has taken their name."""
    pairs = list(pairs)
    is_taken = any(label == NO_CLASS and not isinstance(label, NoClass) for _, label in pairs)
    return [pair for pair in pairs if not (is_taken and isinstance(pair[1], NoClass))]


def has_no_class(labels: Iterable[Any]) -> bool:
    """Whether `unknown` among them stands for images of no class, and not for a class so named."""
    return any(isinstance(label, NoClass) for label in labels)


def check_class_count(classes: Collection[Any]) -> None:
    if len(classes) > MOST_CLASSES:
        raise HandfulError(f"There are {len(classes)} classes, and the limit is {MOST_CLASSES}.")


def check_classes(given: Collection[Any], readable: Collection[Any], least: int = 2) -> None:
    """Refuse labels that cannot make a predictor, which takes at `least` so many classes."""
    if lost := set(given) - set(readable):
        raise HandfulError(f"The class {min(lost, key=str)!r} has no readable image.")
    if not readable:
        raise HandfulError("The support set has no images.")
    if len({isinstance(label, str) for label in readable}) > 1:
        raise HandfulError("Labels must be all names or all numbers.")
    if len(classes := list(set(readable))) < least:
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
        more = counted(len(changes) - _CHANGES_SHOWN, "more example")
        log.warning("%s changed class.", more)
    settled = [labels[place] for place in sources]
    if gone := ", ".join(sorted(map(str, set(labels) - set(settled)))):
        if len(set(settled)) < 2:
            raise HandfulError(f"That leaves one class, as {gone} has only copies of its images.")
        log.warning("These classes have no example left, and are gone: %s", gone)
    return settled
