"""Reads boxes from a file, a folder or a zip of any known format, or from Python's own."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from handful.core.errors import HandfulError
from handful.sorting.images.items import Item, as_handful_error, items_of
from handful_data.datasets import DatasetPath
from handful_data.errors import InputError
from handful_data.files import Files, Folder, open_files, read_file
from handful_data.images.formats import suffix_of
from handful_data.images.rasters import Decoding
from handful_data.tables.label_table import LabelTable, TableOptions
from handful_data.tables.sheets import TABLE_SUFFIXES
from handful_data.terminal import printable_logger
from handful_data.text import counted, numbers_in, read_json
from .box import Box, Boxed
from .coco import is_coco, read_coco
from .listed import BoxFile, ListedBox, ListedImage, NoBoxesError
from .marked import read_marked
from .megadetector import is_megadetector, read_megadetector, refuse_other_layouts
from .placing import and_more, named, place
from .table import read_table
from .voc import read_voc, voc_files
from .yolo import YAML_SUFFIXES, dataset_around, is_yolo, read_yolo, read_yolo_settings, yolo_files

_FORMATS = "COCO or MegaDetector JSON, YOLO labels, Pascal VOC XML, or a table with box columns"
_TableOf = Callable[[Files, str], LabelTable]

log = printable_logger(__name__)


def read_boxes(
    source: Any, images: Sequence[Item] = (), decoding: Decoding | None = None
) -> list[Boxed]:
    """Each image that `source` lists, with its boxes. Any fault in it is an error.

    Args:
        source: A path, or a mapping from an image's path to its boxes.
        images: Where to look for those that are not beside it. One that is among them is
            returned as that very item.
        decoding: It matters only for stacks, whose size is that of a page.
    """
    with as_handful_error():
        return boxes_in(*open_boxes(source, images), decoding)


def boxes_in(
    file: BoxFile, images: Sequence[Item] = (), decoding: Decoding | None = None
) -> list[Boxed]:
    placed, faults = place(file, images, decoding or (images[0].decoding if images else Decoding()))
    if faults:
        raise InputError(named(faults))
    report_failures(file)
    frames, unsure = dict[str, Boxed](), 0
    for item, size, boxes in placed:
        sure = [box for box in boxes.values() if not box.confidence < file.least_confidence]
        earlier = frames[item.name].boxes if item.name in frames else ()
        frames[item.name] = Boxed(item, size, [*earlier, *sure])
        unsure += len(boxes) - len(sure)
    if unsure:
        text = "Left out of %s, having a confidence below %g: %s."
        log.warning(text, file.where, file.least_confidence, counted(unsure, "box", "boxes"))
    return list(frames.values())


def report_failures(file: BoxFile) -> None:
    if failed := [image for image in file.images if image.failure]:
        first, more = failed[0], and_more(len(failed) - 1)
        log.warning(
            "%s: %s is passed over, as %s%s.", first.where, first.names[0], first.failure, more
        )


def boxes_if_any(
    source: DatasetPath, images: Sequence[Item], decoding: Decoding
) -> list[Boxed] | None:
    """As `read_boxes`, or None for a dataset that has no boxes."""
    with as_handful_error():
        try:
            file, known = open_boxes(source, images)
        except NoBoxesError:
            if Path(source).suffix.lower() == ".json":
                raise
            return None
        if os.path.isdir(source) or Path(source).suffix.lower() == ".zip":
            log.warning("Taking the examples from the boxes in %s.", file.where)
        return boxes_in(file, known, decoding)


def open_boxes(
    source: Any, images: Sequence[Item] = (), with_classes: bool = True
) -> tuple[BoxFile, Sequence[Item]]:
    """What it says, and the `images` with any that it brings itself."""
    if isinstance(source, Mapping):
        return _of_mapping(source, images)
    if not isinstance(source, str | os.PathLike):
        raise HandfulError(
            "Boxes are given as a path, or as a mapping from each image's path to its boxes, "
            f"not as a {type(source).__name__}."
        )
    given, path = DatasetPath.of(source), Path(source)
    table_of = partial(_table, given, with_classes)
    inside = re.fullmatch(r"(.*?\.zip)/(.+)", path.as_posix(), re.IGNORECASE)
    if inside and os.path.isfile(inside[1]):
        if not (files := open_files(Path(inside[1]), given.encoding)).has(inside[2]):
            raise InputError(f"{inside[1]} has no file {inside[2]}.")
        return _of_file(files, inside[2], table_of), images
    if os.path.isfile(path) and path.suffix.lower() != ".zip":
        return _of_file(Folder(path.parent), path.name, table_of), images
    found = list(_all_in(open_files(path, given.encoding), table_of))
    if len(found) > 1:
        first, second = (own.where if own.name else f"{own.format} files" for own in found[:2])
        raise InputError(f"{path} has boxes both in {first} and in {second}. Give one of them.")
    if not found:
        raise NoBoxesError(f"{path} holds no boxes. Expected {_FORMATS}.")
    return found[0], images


def _of_file(files: Files, name: str, table_of: _TableOf) -> BoxFile:
    where, suffix = str(files.path / name), suffix_of(name)
    if suffix == ".json":
        return _of_json(files, name)
    if suffix == ".xml":
        return read_voc(files, [name])
    if suffix in YAML_SUFFIXES:
        return read_yolo_settings(files, name)
    if suffix == ".txt" and is_yolo(files, name):
        files, folder = dataset_around(files)
        return read_yolo(files, [folder + name])
    if suffix not in TABLE_SUFFIXES:
        raise NoBoxesError(f"{where} holds no boxes. Expected {_FORMATS}.")
    table = table_of(files, name)
    return (not table.boxes and read_marked(files, table)) or read_table(files, table)


def _of_json(files: Files, name: str) -> BoxFile:
    document = read_json(read_file(files, name), where := str(files.path / name))
    if is_megadetector(document):
        return read_megadetector(files, name, document)
    refuse_other_layouts(document, where)
    if is_coco(document):
        return read_coco(files, name, document)
    raise NoBoxesError(
        f"{where} is neither COCO's JSON, which has images and annotations, nor MegaDetector's, "
        "which has images and detection_categories."
    )


def _table(given: DatasetPath, with_classes: bool, files: Files, name: str) -> LabelTable:
    image, label = (own and str(own) for own in (given.image_column, given.label_column))
    options = TableOptions(image or None, label or None, given.encoding, tuple(given.keep_classes))
    table = LabelTable(files, name, options)
    if not with_classes:
        table.pass_over_classes()
    return table


def _all_in(files: Files, table_of: _TableOf) -> Iterator[BoxFile]:
    for name in files.names:
        suffix = suffix_of(name)
        if suffix == ".json" and re.search(rb'"(images|detections)"', read_file(files, name)):
            with suppress(NoBoxesError):
                yield _of_json(files, name)
        elif suffix in TABLE_SUFFIXES and suffix != ".txt":
            try:
                table = table_of(files, name)
            except InputError:  # It names no images.
                continue
            if table.boxes:
                yield read_table(files, table)
    if names := voc_files(files):
        yield read_voc(files, names)
    if yolo_files(files):
        files, folder = dataset_around(files)
        names = yolo_files(files, folder)
        if any(files.peek(name, 1) and is_yolo(files, name) for name in names):  # Not just notes.
            yield read_yolo(files, names)


def _of_mapping(source: Mapping[Any, Any], images: Sequence[Item]) -> tuple[BoxFile, list[Item]]:
    """A box may also be its numbers: x and y, then perhaps a size, and perhaps its class."""
    listed, brought = [], list(images)
    for image, boxes in source.items():
        if not isinstance(image, str | os.PathLike | Item):
            raise HandfulError(f"Boxes are listed under their image's path, not under {image!r}.")
        name = image.name if isinstance(image, Item) else os.fspath(image)
        if isinstance(image, Item) or os.path.isfile(name):
            brought[:0] = items_of([image])
        own = enumerate([boxes] if isinstance(boxes, Box) else boxes, 1)
        places = ((f"Box {number} of {name}", box) for number, box in own)
        listed.append(ListedImage("The boxes", [name], [_listed(*pair) for pair in places]))
    return BoxFile("Python", _Nowhere(Path()), "", listed, has_points=True), brought


def _listed(where: str, given: Any) -> ListedBox:
    if not isinstance(box := given, Box):
        values = list(given) if hasattr(given, "__len__") else []
        label = values.pop() if len(values) in (3, 5) else None
        if len(values) not in (2, 4):
            raise HandfulError(f"{where} must be a Box, or x, y, width and height, not {given!r}.")
        box = replace(Box(*values), label=label)
    x, y, width, height = numbers_in([box.x, box.y, box.width, box.height], where)
    return ListedBox(where, replace(box, x=x, y=y, width=width, height=height))


class _Nowhere(Folder):
    """The current folder, which is not searched: a path from Python means what it says."""

    names = []
