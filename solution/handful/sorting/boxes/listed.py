"""What a file of boxes says, in any format, before its images have been looked at."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from handful_data.errors import InputError
from handful_data.files import Files
from handful_data.text import number_in, tidy
from .box import Box


class NoBoxesError(InputError):
    """A place can be read, but holds no format of boxes."""


@dataclass(eq=False)
class ListedBox:
    """A box in its file's own unit.

    Attributes:
        where: Its file, and its line or id.
        record: What holds it in the file's `document`.
    """

    where: str
    box: Box
    record: Any = None


@dataclass(eq=False)
class ListedImage:
    """An image that a file names.

    Attributes:
        names: What it may be called, likeliest first.
        size: The width and height that the file declares, if it does.
        failure: Why the file says nothing of what is in it.
    """

    where: str
    names: Sequence[str]
    boxes: list[ListedBox] = field(default_factory=list)
    size: tuple[float, float] | None = None
    failure: str | None = None


class BoxFile(NamedTuple):
    """One file of boxes, or a folder with a file for each image."""

    format: str
    files: Files
    name: str
    """Among the `files`. Its images are looked for around it. It is empty for a folder."""
    images: list[ListedImage]
    in_fractions: bool = False
    has_points: bool = False
    least_confidence: float = 0
    """Below this, its detector says that a box is most likely nothing."""
    document: Any = None
    """All that was read, if the format is written back."""

    @property
    def where(self) -> str:
        return str(self.files.path / self.name)


def class_name(name: Any, number: str) -> str:
    """A class that has no name is known by its number."""
    return ("" if name is None else tidy(str(name))) or number


def records_in(holder: dict[str, Any], key: str, where: str) -> list[dict[str, Any]]:
    """The list of JSON objects under that key. One that is absent is empty."""
    records = holder.get(key) or []
    if not (isinstance(records, list) and all(isinstance(one, dict) for one in records)):
        raise InputError(f"{where}: {key} must be a list of objects.")
    return records


def declared_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Programs that do not know it leave it out, or write 0."""
    try:
        size = number_in(width, ""), number_in(height, "")
    except InputError:
        return None
    return size if min(size) > 0 else None


def around(xy: Iterable[float]) -> tuple[float, float, float, float]:
    """The corner and size of the box around a polygon, whose x and y alternate."""
    values = list(xy)
    xs, ys = values[::2], values[1::2]
    return min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
