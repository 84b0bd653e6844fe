"""Changes a predictor's examples: removes or relabels some, and renames or merges classes."""

import itertools
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from handful.core.arrays import Pixels
from handful.core.errors import HandfulError
from handful.core.settings import nearest
from handful.model.class_names import ClassNames
from handful.sorting.images.duplicates import thumbnails_of
from handful.sorting.images.items import decoded_as, each_of, items_of
from handful.sorting.images.labels import check_classes, plain_label
from handful.sorting.images.reading import read_item
from handful_data.terminal import printable_logger
from .support import Support

log = printable_logger(__name__)


def without(support: Support, images: Any, classes: Collection[Any]) -> Support:
    gone = {_known_class(support, label) for label in classes}
    keys = _keys_of(support, images) if images is not None else set()
    pairs = enumerate(zip(support.keys, support.labels, strict=True))
    rows = [row for row, (key, label) in pairs if key not in keys and label not in gone]
    names = _renamed_names(support.class_names, dict.fromkeys(gone))
    changed = replace(support.only(rows), class_names=names)
    return _checked(support, changed, set(support.keys) - set(changed.keys), gone)


def relabelled(support: Support, images: Any, label: Any) -> Support:
    keys, label = _keys_of(support, images), _new_class(label)
    pairs = list(zip(support.keys, support.labels, strict=True))
    changed = replace(support, labels=[label if key in keys else old for key, old in pairs])
    return _checked(support, changed, {key for key, old in pairs if key in keys and old != label})


def renamed(support: Support, changes: Mapping[Any, Any]) -> Support:
    """All changes are made at once, so two classes can swap names."""
    changes = {_known_class(support, old): _new_class(new) for old, new in changes.items()}
    labels = [changes.get(label, label) for label in support.labels]
    names = _renamed_names(support.class_names, changes)
    if (pile := support.pile) and (old := pile.lesson):
        lesson = replace(old, classes=[changes.get(label, label) for label in old.classes])
        pile = replace(pile, lesson=lesson)
    changed = replace(support, labels=labels, class_names=names, pile=pile)
    return _checked(support, changed, (), changes)


def _new_class(label: Any) -> Any:
    if isinstance(label, str) and not label.strip():
        raise HandfulError("A class needs a name that is not empty.")
    return plain_label(label)


def _known_class(support: Support, label: Any) -> Any:
    if (label := plain_label(label)) not in support.classes:
        hint = nearest(str(label), sorted(map(str, support.classes)))
        raise HandfulError(f"There is no class {label!r}. {hint}")
    return label


def _renamed_names(names: ClassNames | None, changes: Mapping[Any, Any]) -> ClassNames | None:
    """A class that changes to None is dropped. A merged one has the mean of its names."""
    if names is None:
        return None
    rows: dict[Any, list[int]] = {}
    for row, label in enumerate(names.classes):
        rows.setdefault(changes.get(label, label), []).append(row)
    rows.pop(None, None)
    means = [names.vectors[own].mean(axis=0) for own in rows.values()]
    return ClassNames(list(rows), np.stack(means)) if rows else None


def _keys_of(support: Support, images: Any) -> set[str]:
    """An image is known by its content or, if it is gone or has changed, by the example's name."""
    keys, known = set[str](), set(support.keys)
    for source in each_of(images):
        path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
        if path and not os.path.exists(path) and (named := _named(support, path)):
            keys |= named
            continue
        found = set[str]()
        for item in decoded_as(support.decoding, items_of([source])):
            seen, views = read_item(item, support.side)
            if key := seen.key_in(known):
                found.add(key)
            elif path:
                found |= _named(support, item.name)
            elif views:
                found |= _only_one_like(support, views[support.side])
        if not found:
            raise HandfulError(f"{path or 'That image'} is not an example.")
        keys |= found
    return keys


def _only_one_like(support: Support, pixels: Pixels) -> set[str]:
    """Pixels have another digest than the file that they were read from."""
    same = (support.thumbnails == thumbnails_of(pixels[None])).all(axis=(1, 2, 3))
    keys = set(itertools.compress(support.keys, same))
    return keys if len(keys) == 1 else set()


def _named(support: Support, name: str) -> set[str]:
    places: Sequence[str] = list(map(os.path.abspath, support.names))
    wanted = os.path.abspath(name)
    return {key for place, key in zip(places, support.keys, strict=True) if place == wanted}


def _checked(
    before: Support, after: Support, keys: Collection[str], meant: Collection[Any] = ()
) -> Support:
    """`keys` are the examples that have lost their label, and `meant` the classes that may go."""
    if before.normal is not None and not (after.keys and _keeps_normal(before, after)):
        raise HandfulError(f"That would leave no {before.normal}, so nothing is changed.")
    if len(after.classes) < after.least_classes:
        raise HandfulError("That would leave fewer than two classes, so nothing is changed.")
    check_classes(after.classes, after.classes, after.least_classes)
    if gone := ", ".join(sorted(map(str, before.classes - after.classes - set(meant)))):
        log.warning("These classes have no example left, and are gone: %s", gone)
    if tuned := sum(key in before.folds for key in keys):
        text = "%d of those examples were fine-tuned on. Only a new tune undoes that."
        if before.pile and before.pile.lesson:
            text = "%d of those examples taught its teacher. Correct that, and distil it again."
        log.warning(text, tuned)
    return after.refitted()


def _keeps_normal(before: Support, after: Support) -> bool:
    return any(before.label_of[key] == before.normal for key in after.keys)
