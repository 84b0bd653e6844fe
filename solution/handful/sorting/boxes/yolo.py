"""YOLO: a text file for each image, in which a box is its centre and its size, in fractions."""

import math
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from handful_data.errors import InputError
from handful_data.files import Files, Folder, read_file
from handful_data.text import decode_text, numbers_in
from .box import Box, Boxed
from .listed import BoxFile, ListedBox, ListedImage, around, class_name

FORMAT = "YOLO"
LABELS, SETTINGS = "labels", "data.yaml"
YAML_SUFFIXES = ".yaml", ".yml"
_NAME_LISTS = re.compile(r"(classes|labels)\.txt|.*\.(names|labels)", re.IGNORECASE)
_NAMES_ABOVE = f"../{SETTINGS}", "../classes.txt", "../obj.names"
_FIRST_LINE = re.compile(rb"[\xef\xbb\xbf\xff\xfe\s]*(\d[\d.]*([ \t]+[-+\d.,eE]+){2}|$)")
_LAST_LABELS = re.compile(f"(.*/)?{LABELS}/", re.IGNORECASE)
_START = 256


def yolo_files(files: Files, folder: str = "") -> list[str]:
    """Those in folders called `labels`, if there are any. Other text files may lie among them."""
    names = [n for n in files.names if n.startswith(folder) and n.lower().endswith(".txt")]
    names = [name for name in names if not _NAME_LISTS.fullmatch(posixpath.basename(name))]
    return list(filter(_LAST_LABELS.match, names)) or [n for n in names if is_yolo(files, n)]


def is_yolo(files: Files, name: str) -> bool:
    return bool(_FIRST_LINE.match(files.peek(name, _START).replace(b"\0", b"")))


def dataset_around(files: Files) -> tuple[Files, str]:
    """For `labels` or a folder in it: the one that has the images too, and the way from there."""
    path = Path(os.path.abspath(files.path))
    for labels in (path, path.parent) if isinstance(files, Folder) else ():
        if labels.name.lower() == LABELS:
            up = os.path.relpath(labels.parent, path)
            root = Path(os.path.normpath(files.path / up))
            return Folder(root), f"{path.relative_to(labels.parent).as_posix()}/"
    return files, ""


def read_yolo_settings(files: Files, name: str) -> BoxFile:
    """The splits that a `data.yaml` names, or else all the labels around it."""
    settings, folder = _settings(files, name), name[: name.rfind("/") + 1]
    if isinstance(files, Folder) and isinstance(root := settings.get("path"), str):
        files = Folder(own) if os.path.isdir(own := files.path / root) else files
    entries = (settings.get(split) for split in ("train", "val", "test"))
    splits = [str(one) for own in entries for one in (own if isinstance(own, list) else [own])]
    # Roboflow writes `../train/images` for a folder that lies beside the file.
    ends = (re.sub(r"^(\.+/)+", "", own.replace("\\", "/")).rstrip("/") for own in splits)
    folders = tuple(folder + re.sub(r"\bimages\b", LABELS, end) + "/" for end in ends)
    names = yolo_files(files, folder)
    if not (names := [own for own in names if own.startswith(folders)] or names):
        raise InputError(
            f"{files.path / folder} has no YOLO labels, in a .txt file for each image."
        )
    return read_yolo(files, names, settings)


def read_yolo(files: Files, names: Sequence[str], settings: Any = None) -> BoxFile:
    known, images = dict[str, dict[str, Any]](), list[ListedImage]()
    for name in names:
        if (folder := posixpath.dirname(name)) not in known:
            known[folder] = settings or _settings_near(files, folder)
        stem, where = posixpath.splitext(name)[0], str(files.path / name)
        lines = decode_text(raw, where).splitlines() if (raw := read_file(files, name)) else []
        boxes = [
            _box(line.split(), f"{where}, line {number}", known[folder])
            for number, line in enumerate(lines, 1)
            if line.strip() and not line.startswith("#")
        ]
        images.append(ListedImage(where, [_LAST_LABELS.sub(r"\1images/", stem, 1)], boxes))
    return BoxFile(FORMAT, files, "", images, in_fractions=True)


def as_yolo(frames: Sequence[Boxed], classes: list[str]) -> Iterator[tuple[str, str]]:
    """Each frame's file and its text. `classes` gains any that it lacks."""
    paths = [Path(os.path.abspath(frame.item.name)) for frame in frames]
    root, owners = os.path.commonpath([own.parent for own in paths] or [Path()]), dict[str, Path]()
    for path, frame in zip(paths, frames, strict=True):
        name = path.relative_to(root).with_suffix(".txt").as_posix()
        if (other := owners.setdefault(name.casefold(), path)) != path:
            raise InputError(f"YOLO cannot tell {other} from {path}. Write .csv or .json instead.")
        yield name, "".join(_lines(frame, classes))


def settings_text(classes: Iterable[str]) -> str:
    settings = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
    return str(yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))


def _lines(frame: Boxed, classes: list[str]) -> Iterator[str]:
    """With no confidence, since trainers refuse a sixth number."""
    for box in (box for box in frame.boxes if box.label is not None):
        classes += [str(box.label)] * (str(box.label) not in classes)
        values = zip((*box.centre, box.width, box.height), frame.size * 2, strict=True)
        fractions = " ".join(f"{value / side:.6f}" for value, side in values)
        yield f"{classes.index(str(box.label))} {fractions}\n"


def _box(words: Sequence[str], where: str, settings: dict[str, Any]) -> ListedBox:
    number, *values = numbers_in([word.replace(",", ".") for word in words], where)
    if len(values) < 4 or number < 0 or not number.is_integer():
        raise InputError(f"{where}: expected a class's number, and then a box or a polygon.")
    label, names = str(int(number)), settings.get("names")
    if names and label not in names:
        raise InputError(f"{where}: class {label} has no name. The first is number 0.")
    values = values[:4] if "kpt_shape" in settings else values  # A pose follows its box.
    confidence = values.pop() if len(values) % 2 else math.nan
    x, y, width, height = values[:4]
    extent = around(values) if values[4:] else (x - width / 2, y - height / 2, width, height)
    return ListedBox(where, Box(*extent, names[label] if names else label, confidence))


def _settings_near(files: Files, folder: str) -> dict[str, Any]:
    """The innermost that name classes. Without any, the classes are their numbers."""
    near = [n for n in files.names if f"{folder}/".startswith(n[: n.rfind("/") + 1])]
    near += filter(files.has, _NAMES_ABOVE)
    for name in sorted(near, key=lambda name: (name.startswith("../"), -name.count("/"))):
        if name.lower().endswith(YAML_SUFFIXES) and (found := _settings(files, name))["names"]:
            return found
        if _NAME_LISTS.fullmatch(posixpath.basename(name)):
            text = decode_text(read_file(files, name), str(files.path / name))
            return {"names": _by_number(text.strip().splitlines())}
    return {}


def _settings(files: Files, name: str) -> dict[str, Any]:
    where = str(files.path / name)
    try:  # All values stay text, so that a class can be called `no`.
        settings = yaml.load(decode_text(read_file(files, name), where), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from error
    settings = settings if isinstance(settings, dict) else {}
    return settings | {"names": _by_number(settings.get("names"))}


def _by_number(names: Any) -> dict[str, str]:
    names = dict(enumerate(names)) if isinstance(names, list) else names
    pairs = names.items() if isinstance(names, dict) else ()
    return {
        str(number): class_name(name, str(number))
        for number, name in pairs
        if isinstance(name, str)
    }
