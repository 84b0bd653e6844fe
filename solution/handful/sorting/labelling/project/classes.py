"""The list of classes, which is kept in a hidden file beside the table."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from handful.core.errors import HandfulError, trying_to
from handful.core.files import writing
from handful.sorting.images.labels import NO_CLASS, check_class_count
from handful_data.text import tidy
from .marks import TITLES

_KEYS = "1234567890qwetyupasdfghjkzxcbn"  # i, l and o look like digits.
_PAGE_KEYS = tuple("mrviol")
_LONGEST_NAME = 100


class Class(NamedTuple):
    """A class, which need not have an example yet."""

    name: str
    key: str
    """That labels an image with it. Empty if none was left."""
    inherits: tuple[str, ...] = ()
    """The classes of a saved predictor whose examples count as its own."""


Classes = tuple[Class, ...]


class _Record(BaseModel, defer_build=True):
    format: Literal["handful-classes"] = "handful-classes"
    version: Literal[1] = 1
    classes: list[Class] = []


def spelling_of(classes: Classes, name: str) -> str:
    """The name of the class that is meant, or else of a new one as the table will give it back."""
    names = [own.name for own in classes]
    if name in names:
        return name
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in tidy(name)):
        raise HandfulError("A class's name cannot hold a line break or other control character.")
    name = " ".join(tidy(name).split())
    if alike := [own for own in names if _folded(own) == _folded(name)]:
        return name if name in alike else alike[0]
    if not _folded(name) or len(name) > _LONGEST_NAME:
        raise HandfulError(f"A class needs a name of 1 to {_LONGEST_NAME} characters.")
    for title in (*TITLES.values(), NO_CLASS):
        if _folded(name) == _folded(title):
            raise HandfulError(
                f"{str(title)!r} is for images that are set aside. Choose another name."
            )
    return name


def with_names(classes: Classes, names: Iterable[str]) -> Classes:
    """The classes, and a new one with a free key for each name that they lack."""
    known, taken = {own.name for own in classes}, {own.key for own in classes}
    new = [name for name in dict.fromkeys(names) if name and name not in known]
    check_class_count([*known, *new])
    keys = (key for key in _KEYS if key not in taken)
    return classes + tuple(Class(name, next(keys, "")) for name in new)


def renamed(classes: Classes, old: str, new: str) -> Classes:
    """If `new` exists, the two merge. If it is empty, `old` is deleted."""
    by_name = {own.name: own for own in classes}
    if old not in by_name:
        raise HandfulError(f"There is no class {old!r} any more.")
    if new in by_name and new != old:
        by_name[new] = by_name[new]._replace(inherits=by_name[new].inherits + by_name[old].inherits)
        new = ""
    by_name[old] = by_name[old]._replace(name=new)
    return tuple(own for own in by_name.values() if own.name)


def with_key(classes: Classes, name: str, key: str) -> Classes:
    """A class that had the key gets this one's in return."""
    keys, key = {own.name: own.key for own in classes}, tidy(key).lower()
    if name not in keys:
        raise HandfulError(f"There is no class {name!r} any more.")
    if key in _PAGE_KEYS:
        raise HandfulError(f"The page itself uses the key {key}. Choose another.")
    if key and not (len(key) == 1 and key.isalnum()):
        raise HandfulError("A key is one letter or digit.")
    keys |= {other: keys[name] for other, own in keys.items() if key and own == key} | {name: key}
    return tuple(own._replace(key=keys[own.name]) for own in classes)


def undone(classes: Classes, before: Classes, after: Classes) -> Classes:
    """Without one change, and with those that were made since."""
    now = {own.name: own for own in classes}
    kept = [now.get(own.name) if own in after else own for own in before]
    changed = {own.name for own in (*before, *after)}
    result = list[Class]()
    for own in filter(None, [*kept, *(own for own in classes if own.name not in changed)]):
        is_taken = any(other.key == own.key for other in result)
        result.append(own._replace(key="") if is_taken else own)
    return tuple(result)


def read_classes(table: Path) -> Classes:
    """The table names every class that has a label, so a lost file costs only keys and order."""
    with suppress(OSError, ValidationError):
        return tuple(_Record.model_validate_json(_file_of(table).read_bytes()).classes)
    return ()


def write_classes(table: Path, classes: Classes) -> None:
    with trying_to(f"save classes beside {table}"), writing(_file_of(table)) as partial:
        partial.write_text(_Record(classes=list(classes)).model_dump_json(), "utf-8")


def _folded(name: str) -> str:
    """Less what the eye misses. A lone letter keeps its case, as `a` and `A` may be two classes."""
    plain = unicodedata.normalize("NFKC", name)
    plain = " ".join("".join(c for c in plain if unicodedata.category(c) != "Cf").split())
    return plain.casefold() if len(plain) > 1 else plain


def _file_of(table: Path) -> Path:
    return table.with_name(f".{table.name}.classes")
