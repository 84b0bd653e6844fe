"""MegaDetector's batch output: a box is its top left corner and its size, in fractions.

The format is published at https://lila.science/megadetector-output-format.
"""

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from handful.core.version import __version__
from handful_data.errors import InputError
from handful_data.files import Files
from handful_data.terminal import printable_logger
from handful_data.text import number_in, numbers_in
from .box import Box
from .listed import BoxFile, ListedBox, ListedImage, class_name, records_in
from .placing import and_more

FORMAT = "MegaDetector"
_CLASSES, _DESCRIPTIONS = "classification_categories", "classification_category_descriptions"
_VERSION = "1.3"  # For a file that states none.
_USUAL_THRESHOLD = 0.2  # That of version 5, for a file that recommends none.

log = printable_logger(__name__)


def is_megadetector(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "detection_categories"} <= document.keys()


def refuse_other_layouts(document: Any, where: str) -> None:
    """Those of Microsoft's own tools, which give two corners in pixels under the same name."""
    records = document.get("annotations") if isinstance(document, dict) else document
    first = records[0] if isinstance(records, list) and records else None
    if isinstance(first, dict) and ({"file", "detections"} <= first.keys() or "img_id" in first):
        raise InputError(
            f"{where} has a layout of Microsoft's MegaDetector or PyTorch-Wildlife, with corners "
            "in pixels. Handful reads the batch output format that Timelapse and AddaxAI read "
            "(lila.science/megadetector-output-format), which has images and "
            "detection_categories. Save the results in that, or as a table with the columns "
            "path, x1, y1, x2, y2."
        )


def read_megadetector(files: Files, name: str, document: dict[str, Any]) -> BoxFile:
    where, images = str(files.path / name), list[ListedImage]()
    kinds = _names(document, "detection_categories", where)
    classes = _names(document, _CLASSES, where)
    unlisted = list[str]()
    for number, record in enumerate(records_in(document, "images", where), 1):
        if not isinstance(path := record.get("file"), str):
            raise InputError(f"{where}, image {number}: it has no file.")
        images.append(image := ListedImage(f"{where}, image {number}", [path]))
        if record.get("failure") or record.get("detections") is None:
            image.failure = f"the detector failed on it ({record.get('failure') or 'no result'})"
        elif "frame_rate" in record:
            image.failure = "it is a video"
        for count, one in enumerate(records_in(record, "detections", image.where), 1):
            place = f"{where}, detection {count} of {path}"
            if not (kind := kinds.get(str(one.get("category")))):
                unlisted.append(place)
            elif not image.failure:
                x, y, width, height = numbers_in(one.get("bbox"), place, 4)
                label, confidence = (
                    _class_of(one, classes) or kind,
                    number_in(one.get("conf"), place),
                )
                image.boxes.append(
                    ListedBox(place, Box(x, y, width, height, label, confidence), one)
                )
    if unlisted:
        text = "%s: its category is not listed, which in this format means no detection%s."
        log.warning(text, unlisted[0], and_more(len(unlisted) - 1))
    least = _threshold(document)
    return BoxFile(FORMAT, files, name, images, True, least_confidence=least, document=document)


def with_classes(
    document: dict[str, Any],
    answers: Iterable[tuple[dict[str, Any], Sequence[tuple[Any, float]]]],
    classes: Sequence[Any],
) -> dict[str, Any]:
    """Gives each detection its classes, likeliest first. An earlier classifier's keep their ids."""
    names = dict(document.get(_CLASSES) or {})
    ids = {name: number for number, name in names.items()}
    free = (number for number in map(str, itertools.count()) if number not in names)

    def id_of(label: Any) -> str:
        if (name := str(label)) not in ids:
            ids[name] = next(free)
            names[ids[name]] = name
        return str(ids[name])

    for label in classes:
        id_of(label)
    for detection, ranked in answers:
        detection["classifications"] = [[id_of(label), round(own, 4)] for label, own in ranked]
    info = dict(old) if isinstance(old := document.get("info"), dict) else {}
    info.pop("classifier_metadata", None)  # Its threshold was for another classifier.
    info.setdefault("format_version", _VERSION)
    info["classifier"] = f"Handful {__version__}"
    info["classification_completion_time"] = f"{datetime.now():%Y-%m-%d %H:%M:%S}"
    added: dict[str, Any] = {"info": info, _CLASSES: names}
    if isinstance(described := document.get(_DESCRIPTIONS), dict):  # They must have every id.
        added[_DESCRIPTIONS] = names | described
    return document | added


def _names(document: dict[str, Any], key: str, where: str) -> dict[str, str]:
    if not isinstance(names := document.get(key) or {}, dict):
        raise InputError(f"{where}: {key} must be an object, with a name for each id.")
    return {number: class_name(name, number) for number, name in names.items()}


def _class_of(detection: dict[str, Any], classes: dict[str, str]) -> str | None:
    match detection.get("classifications"):
        case [[best, _], *_]:
            return classes.get(str(best))
    return None


def _threshold(document: dict[str, Any]) -> float:
    match document.get("info"):
        case {"detector_metadata": {"typical_detection_threshold": float(threshold)}}:
            return threshold
    return _USUAL_THRESHOLD
