"""The list of classes, which is kept in a hidden file beside the table."""

import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from handful.core.errors import HandfulError, trying_to
from handful.core.files import writing
from handful.sorting.images.labels import check_class_count
from handful_data.text import tidy

_KEYS = "1234567890qwetyupasdfghjkzxcbn"  # The page uses m, r and v. i, l and o look like digits.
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


def checked_name(name: str) -> str:
    """The name as it will be read back from the table."""
    name = tidy(name)
    if not name or len(name) > _LONGEST_NAME:
        raise HandfulError(f"A class needs a name of 1 to {_LONGEST_NAME} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise HandfulError("A class's name cannot hold a line break or other control character.")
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


def read_classes(table: Path) -> Classes:
    """The table names every class that has a label, so a lost file costs only keys and order."""
    with suppress(OSError, ValidationError):
        return tuple(_Record.model_validate_json(_file_of(table).read_bytes()).classes)
    return ()


def write_classes(table: Path, classes: Classes) -> None:
    with trying_to(f"save classes beside {table}"), writing(_file_of(table)) as partial:
        partial.write_text(_Record(classes=list(classes)).model_dump_json(), "utf-8")


def _file_of(table: Path) -> Path:
    return table.with_name(f".{table.name}.classes")
