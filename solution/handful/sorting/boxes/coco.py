"""COCO's JSON: a box is its top left corner and its size, in pixels."""

import itertools
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from handful_data.errors import InputError
from handful_data.files import Files
from handful_data.tables.receipts import relative_path
from handful_data.text import number_in, numbers_in
from .box import Box, Boxed
from .listed import (
    BoxFile,
    ListedBox,
    ListedImage,
    around,
    class_name,
    declared_size,
    records_in,
)

FORMAT = "COCO"
_EMPTY = "empty"  # COCO Camera Traps gives an empty frame this class, and no box.


def is_coco(document: Any) -> bool:
    keys = document.keys() if isinstance(document, dict) else set()
    return "images" in keys and bool({"annotations", "categories"} & keys)


def read_coco(files: Files, name: str, document: dict[str, Any]) -> BoxFile:
    where, images = str(files.path / name), dict[str, ListedImage]()
    categories = records_in(document, "categories", where)
    classes = {_id(one.get("id")): _name(one) for one in categories}
    for image in records_in(document, "images", where):
        place = f"{where}, image {(key := _id(image.get('id')))}"
        if key in images:
            raise InputError(f"{place}: two images have that id.")
        if not isinstance(path := image.get("file_name"), str):
            raise InputError(f"{place}: it has no file_name.")
        size = declared_size(image.get("width"), image.get("height"))
        images[key] = ListedImage(place, [path], size=size)
    for number, one in enumerate(records_in(document, "annotations", where), 1):
        place = f"{where}, annotation {one.get('id', f'number {number}')}"
        if (key := _id(one.get("image_id"))) not in images:
            raise InputError(f"{place}: no image has the id {key}.")
        category = one.get("category_id")
        if classes and category is not None and _id(category) not in classes:
            raise InputError(f"{place}: no category has the id {category}.")
        label = None if category is None else classes.get(_id(category), _id(category))
        if one.get("bbox") or label != _EMPTY:
            score = math.nan if one.get("score") is None else number_in(one["score"], place)
            x, y, width, height = _extent(one, place)
            images[key].boxes.append(ListedBox(place, Box(x, y, width, height, label, score), one))
    return BoxFile(FORMAT, files, name, list(images.values()), document=document)


def as_coco(frames: Iterable[Boxed], classes: Sequence[Any], folder: Path) -> dict[str, Any]:
    """With the images' paths relative to `folder`."""
    ids = {str(label): number for number, label in enumerate(classes, 1)}
    images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
    for number, (item, (width, height), boxes) in enumerate(frames, 1):
        path = relative_path(item.name, folder) if item.file else item.name
        images.append({"id": number, "file_name": path, "width": width, "height": height})
        for box in boxes:
            extent = [round(float(own), 2) for own in (box.x, box.y, box.width, box.height)]
            one = {"id": len(annotations) + 1, "image_id": number, "bbox": extent, "iscrowd": 0}
            one["area"] = round(extent[2] * extent[3], 2)
            annotations.append(one | _class_of(box, ids))
    return {"images": images, "annotations": annotations, "categories": _categories(ids)}


def with_classes(
    document: dict[str, Any], boxes: Iterable[tuple[dict[str, Any], Box]], classes: Sequence[Any]
) -> dict[str, Any]:
    """Gives each annotation its box's class, and keeps the detector's under other keys."""
    old = document.get("categories") or []
    used = [
        *(one.get("id") for one in old),
        *(a.get("category_id") for a in document.get("annotations") or ()),
    ]
    free = itertools.count(1 + max((int(n) for n in map(_id, used) if n.isdecimal()), default=0))
    ids = {_name(one): one.get("id") for one in old}
    boxes, known = list(boxes), set(ids)
    for name in map(str, [*classes, *(box.label for _, box in boxes)]):
        ids[name] = ids[name] if name in ids else next(free)
    for annotation, box in boxes:
        for key in annotation.keys() & {"category_id", "score"}:
            annotation.setdefault(f"detector_{key}", annotation[key])
        annotation |= {"category_id": ids[str(box.label)], "score": round(box.confidence, 4)}
    new = _categories({name: number for name, number in ids.items() if name not in known})
    return document | {"categories": [*old, *new]}


def _class_of(box: Box, ids: dict[str, int]) -> dict[str, Any]:
    """A class that has no id yet is given one."""
    if box.label is None:
        return {}
    found = {"category_id": ids.setdefault(str(box.label), max(ids.values(), default=0) + 1)}
    return found | (
        {} if math.isnan(box.confidence) else {"score": round(float(box.confidence), 4)}
    )


def _categories(ids: dict[str, int]) -> list[dict[str, Any]]:
    return [{"id": number, "name": name} for name, number in ids.items()]


def _name(category: dict[str, Any]) -> str:
    return class_name(category.get("name"), _id(category.get("id")))


def _id(value: Any) -> str:
    """The same for 1, 1.0 and "1"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _extent(annotation: dict[str, Any], where: str) -> Sequence[float]:
    if annotation.get("bbox"):
        return numbers_in(annotation["bbox"], where, 4)
    if isinstance(polygons := annotation.get("segmentation"), list) and polygons:
        parts = [numbers_in(part, where) for part in polygons]
        if all(part and len(part) % 2 == 0 for part in parts):
            return around(value for part in parts for value in part)
    raise InputError(f"{where}: it has neither a bbox nor a polygon.")
