"""Finds the images that a file of boxes names, and puts each box in its upright image's pixels."""

import io
import math
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO, NamedTuple

from handful.sorting.images.items import Item, file_item
from handful_data.errors import InputError, UnreadableImageError
from handful_data.files import Files
from handful_data.images.rasters import Decoding
from handful_data.images.reading import Header, decoding_threads, read_header
from handful_data.tables.finder import ImageFinder
from handful_data.terminal import printable_logger
from .box import Box
from .listed import BoxFile, ListedBox, ListedImage
from .table import is_within_one

_MOST_FRACTION = 2  # A fraction may pass 1 a little, where a thing leaves the frame.
_LEAST_INSIDE = 0.25  # Of a box's area.
_NAMED = 10
_ROUNDING = 2  # Pixels by which a box may pass an edge with no word said.

log = printable_logger(__name__)


class Placed(NamedTuple):
    """A listed image that has been found, with those of its boxes that are sound."""

    item: Item
    size: tuple[int, int]
    boxes: dict[ListedBox, Box]


def place(
    file: BoxFile, images: Sequence[Item], decoding: Decoding, only_those: bool = False
) -> tuple[list[Placed], list[str]]:
    """Its images, and a sentence for each image or box that cannot be used.

    They are looked for beside it and then among `images`, or else among `only_those`.
    """
    listed = [one for one in file.images if not one.failure]
    placed, faults, notes = list[Placed](), list[str](), defaultdict[str, list[str]](list)
    decoding = replace(decoding, page=decoding.page or 1)  # Any page of a stack gives its size.
    found = _find(file, listed, images, only_those, notes)

    def header_of(image: ListedImage) -> Header | str:
        if len(items := found[image]) == 1:
            return _header(replace(items[0], decoding=decoding))
        if items:
            return f"{image.names[0]} could be {items[0].name} or {items[1].name}"
        return f"there is no image {image.names[0]}" + " among those given" * only_those

    with ThreadPoolExecutor(decoding_threads()) as pool:
        headers = list(pool.map(header_of, listed))
    for image, header in zip(listed, headers, strict=True):
        if isinstance(header, str):
            faults.append(f"{image.where}: {header}.")
        else:
            _check_unit(file, image, header)
            boxes = _in_pixels(file, image, header, notes)
            sound = _sound(boxes, header, file.has_points, faults, notes)
            placed.append(Placed(found[image][0], header[:2], sound))
    for note, places in notes.items():
        log.warning("%s: %s%s.", places[0], note, and_more(len(places) - 1))
    return placed, faults


def named(faults: Sequence[str]) -> str:
    """The first few, a line each."""
    return "\n".join(faults[:_NAMED]).removesuffix(
        "."
    ) + f"{and_more(len(faults[_NAMED:]))}." * bool(faults)


def and_more(count: int) -> str:
    return f" (and {count:,} more)" * bool(count)


def _header(item: Item) -> Header | str:
    try:
        return read_header(*item.file, item.decoding) if item.file else Header(*item.size(), None)
    except UnreadableImageError as error:
        return str(error).rstrip(".")


def _check_unit(file: BoxFile, image: ListedImage, header: Header) -> None:
    for one in image.boxes:
        box = one.box
        if file.in_fractions and max(box.x, box.y, box.width, box.height) > _MOST_FRACTION:
            raise InputError(
                f"{one.where}: the numbers look like pixels, but {file.format} has fractions of "
                "the image's width and height, from 0 to 1."
            )
        is_tiny = is_within_one(box) and min(box.width, box.height) >= 0
        if is_tiny and not file.in_fractions and min(header[:2]) > _MOST_FRACTION:
            raise InputError(
                f"{one.where}: the numbers look like fractions of the image, but must be pixels. "
                f"Multiply them by its width and height, here {header.width} and {header.height}."
            )


def _in_pixels(
    file: BoxFile, image: ListedImage, header: Header, notes: dict[str, list[str]]
) -> dict[ListedBox, Box]:
    """Of the upright image, whatever size the file declares."""
    boxes, size = {one: one.box for one in image.boxes}, header[:2]
    declared = (1, 1) if file.in_fractions else image.size or size
    if declared == size or not boxes:
        return boxes
    if not file.in_fractions:
        if declared == size[::-1] and header.orientation >= 5:
            # Some programs show the photo upright, and still declare the size that it is stored at.
            if _fit(boxes.values(), size) and not _fit(boxes.values(), declared):
                return boxes
            note = "it has the photo's size before its EXIF rotation, so the boxes are turned too"
            notes[note].append(image.where)
            return {one: _upright(box, size, header.orientation) for one, box in boxes.items()}
        if not math.isclose(declared[0] * size[1], declared[1] * size[0], rel_tol=0.01):
            raise InputError(
                f"{image.where}: it says that {image.names[0]} has {declared[0]:g} by "
                f"{declared[1]:g} pixels, and it has {size[0]} by {size[1]}. Was it cut or turned?"
            )
        notes["the image has been resized since, so its boxes are too"].append(image.where)
    across, down = size[0] / declared[0], size[1] / declared[1]
    return {
        one: replace(
            b, x=b.x * across, y=b.y * down, width=b.width * across, height=b.height * down
        )
        for one, b in boxes.items()
    }


def _upright(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """For the orientations that swap the axes. `size` is the upright one."""
    x = size[0] - box.y - box.height if orientation in (6, 7) else box.y
    y = size[1] - box.x - box.width if orientation in (7, 8) else box.x
    return replace(box, x=x, y=y, width=box.height, height=box.width)


def _fit(boxes: Iterable[Box], size: tuple[float, float]) -> bool:
    return all(
        max(-box.x, -box.y, box.x + box.width - size[0], box.y + box.height - size[1]) <= _ROUNDING
        for box in boxes
    )


def _sound(
    boxes: dict[ListedBox, Box],
    header: Header,
    has_points: bool,
    faults: list[str],
    notes: dict[str, list[str]],
) -> dict[ListedBox, Box]:
    """Those that have a size and lie in the image, cut to its edges."""
    sound, size = {}, header[:2]
    for one, box in boxes.items():
        inside = _cut(box, size)
        if min(box.width, box.height) <= 0 and not (has_points and box.is_point):
            faults.append(f"{one.where}: the box has no size ({box.width:g} by {box.height:g}).")
        elif inside.width * inside.height < _LEAST_INSIDE * box.width * box.height or (
            box.is_point and not _fit([box], size)
        ):
            turned = ", once its EXIF rotation is applied" * (header.orientation >= 5)
            faults.append(
                f"{one.where}: the {'point' if box.is_point else 'box'} at {box.x:g}, {box.y:g} "
                f"lies outside its image, which has {size[0]} by {size[1]} pixels{turned}."
            )
        else:
            if not _fit([box], size):
                notes["the box lies partly outside its image, and is cut to it"].append(one.where)
            sound[one] = inside
    return sound


def _cut(box: Box, size: tuple[int, int]) -> Box:
    def span(start: float, length: float, side: int) -> tuple[float, float]:
        if 0 <= start <= start + length <= side:
            return start, length
        first, last = (min(max(own, 0), side) for own in (start, start + length))
        return first, last - first

    (x, width), (y, height) = span(box.x, box.width, size[0]), span(box.y, box.height, size[1])
    return replace(box, x=x, y=y, width=width, height=height)


def _find(
    file: BoxFile,
    listed: Sequence[ListedImage],
    images: Sequence[Item],
    only_those: bool,
    notes: dict[str, list[str]],
) -> dict[ListedImage, list[Item]]:
    """One that is among `images` is given as that very item."""
    given, found = _Given(images), {image: list[Item]() for image in listed}
    for image in listed:
        found[image] = [given.items[name] for name in image.names if name in given.in_memory]
    places: list[tuple[Files, str]] = [(file.files, file.name)] * (not only_those)
    folder = posixpath.dirname(file.name)
    for files, near in [*places, (given, "")]:
        finder = ImageFinder(files, near or "boxes")  # As if it were one file among them.
        for turn in range(max((len(image.names) for image in listed), default=0)):
            names = {one: one.names[turn] for one in listed if one.names[turn:] and not found[one]}
            settled = finder.settle(dict.fromkeys(names.values(), ""))
            for image, name in names.items():
                items = [given.own(file_item(files, own)) for own in settled[name]]
                found[image] = [item for item in items if given.holds(item)] or items
                if file.name and items and re.search(r"[/\\]", name) and not finder.fit(name):
                    # Each camera has an IMG_0001.JPG.
                    if files is given and file.files.has(posixpath.join(folder, name)):
                        found[image] = []
                    else:
                        note = "the image is in another folder than it says, and was found by name"
                        notes[note].append(image.where)
    return found


class _Given:
    """Items as `Files` that have only names, for an `ImageFinder`."""

    path = Path("/")

    def __init__(self, items: Sequence[Item]) -> None:
        self.items = {self._key(item): item for item in items}
        self.in_memory = {item.name for item in items if item.file is None}
        self.names = [name for name in self.items if name not in self.in_memory]

    def own(self, item: Item) -> Item:
        if item.file and item.file[0] is self:
            return self.items[item.file[1].lstrip("/")]
        return self.items.get(self._key(item)) or replace(item, name=_plain(item.name))

    def holds(self, item: Item) -> bool:
        return self._key(item) in self.items

    def has(self, name: str) -> bool:
        return name.lstrip("/") in self.items

    def open(self, name: str) -> IO[bytes]:
        file = self.items[name].file
        return file[0].open(file[1]) if file else io.BytesIO()

    def peek(self, name: str, count: int) -> bytes:
        file = self.items[name].file
        return file[0].peek(file[1], count) if file else b""

    @staticmethod
    def _key(item: Item) -> str:
        return Path(os.path.abspath(item.name)).as_posix().lstrip("/") if item.file else item.name


def _plain(path: str) -> str:
    """Without `..`, unless that leaves a linked folder."""
    plain = os.path.normpath(path)
    return plain if plain == path or os.path.realpath(plain) == os.path.realpath(path) else path
