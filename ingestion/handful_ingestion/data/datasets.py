"""Reads a dataset: Meta-Album form or a folder a class, zipped or not, or TFRecords."""

import logging
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from PIL import Image

from ..errors import InputError
from .files import Files, open_files
from .images import is_image, read_image
from .records import SPEC, read_records
from .text import read_json_object, read_label_table, tidy

SPLITS = ("train", "valid", "test")
_SPLIT_FOLDERS = {*SPLITS, "training", "val", "validation", "testing"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_IMAGE_COLUMNS = ("FILE_NAME", "path", "file", "file_path", "image", "image_path")
_CLASS_COLUMNS = ("CATEGORY", "label", "class", "class_name")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    """A labelled image dataset: its files, its classes and any splits that it declares."""

    name: str
    files: Files
    classes: Mapping[str, list[str]]
    """Class name to file names, in order of first appearance."""
    declared_splits: Mapping[str, list[str]] | None
    groups: Mapping[str, str] = field(default_factory=dict)
    """For files whose table names one: the patient, site or video that they come from."""

    def image(self, file_name: str, side: int | None = None) -> Image.Image:
        return read_image(self.files, file_name, side)


def read_dataset(path: Path) -> Dataset:
    if (path / SPEC).is_file():
        return Dataset(path.resolve().name, *read_records(path))
    table = None
    if path.is_file() and path.suffix.lower() in _TABLE_SUFFIXES:
        table, path = path.name, path.parent
    files = open_files(path)
    images = set() if table else {name for name in files.names if is_image(files, name)}
    root = "" if table else _common_root(files, images)
    # Keyed by the name below the root, in the form that labels are compared in.
    contents = {tidy(name.removeprefix(root)): name for name in files.names}
    top_files = {short.lower(): name for short, name in contents.items() if "/" not in short}

    if table := table or top_files.get("labels.csv"):
        classes, groups = _classes_from_table(files, table, contents, top_files)
    else:
        classes, groups = _classes_from_folders(files, contents, images), {}
    if not classes:
        raise InputError(
            f"{path} holds no labelled images. Expected a folder of images for each class, "
            "or images/ with labels.csv."
        )
    splits = None
    # It may lie beside the classes, or in any folder that wraps them.
    declared = [
        name
        for name in files.names
        if posixpath.basename(name).lower() == "splits.json"
        and root.startswith(name[: -len("splits.json")])
    ]
    if declared:
        splits = _declared_splits(*_read(files, max(declared, key=len)), classes)
    name = path.resolve().name if path.is_dir() else path.stem
    return Dataset(name, files, classes, splits, groups)


def _common_root(files: Files, images: set[str]) -> str:
    """The wrapping folders that zipping a dataset adds, which are not classes."""
    tables = [name for name in files.names if posixpath.basename(name).lower() == "labels.csv"]
    if len(tables) == 1:
        root = posixpath.dirname(tables[0])
        if root and any("/" in name and not name.startswith(f"{root}/") for name in images):
            raise InputError(
                f"{files.path} has both {tables[0]} and folders of images beside {root}. "
                "Give the table's own folder, or move the table away."
            )
    else:
        folders = {posixpath.dirname(name) for name in images if "/" in name}
        root = posixpath.commonpath(folders) if folders else ""
        if len(folders) == 1:  # A lone class is still a class.
            root = posixpath.dirname(root)
    return f"{root}/" if root else ""


def _read(files: Files, name: str) -> tuple[bytes, str]:
    """A file's bytes, and how to name it in a message."""
    where = str(files.path / name)
    try:
        return files.read(name), where
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error}") from error


def _classes_from_folders(
    files: Files, contents: Mapping[str, str], images: set[str]
) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    loose = []
    for short, name in contents.items():
        if name in images and "/" in short:
            classes.setdefault(tidy(short.split("/")[0]), []).append(name)
        elif name in images:
            loose.append(name)
    if len(classes) > 1 and {name.lower() for name in classes} <= _SPLIT_FOLDERS:
        raise InputError(
            f"The folders of {files.path} ({', '.join(classes)}) are splits, not classes. "
            "Give one of them."
        )
    if classes and (bare := {tidy(s.split("/")[0]) for s in contents if "/" in s} - classes.keys()):
        log.warning("These folders of %s hold no images: %s", files.path, ", ".join(sorted(bare)))
    if loose and classes:
        log.warning(
            "Left out of %s, being in no class's folder: %s and %d more.",
            *(files.path, loose[0], len(loose) - 1),
        )
    return classes


def _classes_from_table(
    files: Files, table: str, contents: Mapping[str, str], top_files: Mapping[str, str]
) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each class's files, and each file's group if it has one."""
    info = (
        read_json_object(*_read(files, top_files["info.json"])) if "info.json" in top_files else {}
    )
    raw, where = _read(files, table)
    rows = read_label_table(
        raw,
        where,
        [str(info["image_column_name"])] if "image_column_name" in info else _IMAGE_COLUMNS,
        [str(info["category_column_name"])] if "category_column_name" in info else _CLASS_COLUMNS,
    )
    labels: dict[str, str] = {}
    groups: dict[str, str] = {}
    for line, file_name, class_name, group in rows:
        relative = os.path.relpath(file_name, files.path) if os.path.isabs(file_name) else file_name
        name = contents.get(f"images/{relative}") or contents.get(relative)
        if name is None:
            raise InputError(f"{where}, line {line}: there is no image {file_name}.")
        if labels.setdefault(name, class_name) != class_name:
            raise InputError(
                f"{where}, line {line}: {file_name} is labelled both "
                f"{labels[name]!r} and {class_name!r}."
            )
        if group:
            groups[name] = group
    classes: dict[str, list[str]] = {}
    for name, class_name in labels.items():
        classes.setdefault(class_name, []).append(name)
    return classes, groups


def _declared_splits(
    raw: bytes, where: str, classes: Mapping[str, list[str]]
) -> dict[str, list[str]]:
    splits: dict[str, list[str]] = {split: [] for split in SPLITS}
    owners: dict[str, str] = {}
    for split, listed in read_json_object(raw, where).items():
        if split not in SPLITS or not isinstance(listed, list):
            raise InputError(
                f"{where}: expected lists of classes under train, valid and test, not {split!r}."
            )
        for name in dict.fromkeys(tidy(str(entry)) for entry in listed):
            if name not in classes:
                raise InputError(f"{where}: the {split} class {name!r} is not in the dataset.")
            if owners.setdefault(name, split) != split:
                raise InputError(f"{where}: class {name!r} is in both {owners[name]} and {split}.")
            splits[split].append(name)
    return splits
