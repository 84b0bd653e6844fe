"""Reads a dataset: Meta-Album form or a folder a class, zipped or not, or TFRecords."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from .errors import InputError, UnreadableImageError
from .files import Files, open_files
from .images import IMAGE_SUFFIXES, decode_image
from .records import SPEC, read_records
from .text import read_json_object, read_label_table, tidy

SPLITS = ("train", "valid", "test")


@dataclass(frozen=True)
class Dataset:
    name: str
    files: Files
    classes: Mapping[str, list[str]]
    """Class name to file names, in order of first appearance."""
    declared_splits: Mapping[str, list[str]] | None

    def image(self, file_name: str) -> Image.Image:
        try:
            return decode_image(self.files.read(file_name))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            unknown = isinstance(error, UnidentifiedImageError)
            cause = "it is not an image" if unknown else error
            raise UnreadableImageError(
                f"Cannot read {self.files.path / file_name}: {cause}"
            ) from error


def read_dataset(path: Path) -> Dataset:
    if (path / SPEC).is_file():
        return Dataset(path.resolve().name, *read_records(path))
    files = open_files(path)
    root = _common_root(files.names)
    # Keyed by the name below the root, in the form that labels are compared in.
    contents = {tidy(name.removeprefix(root)): name for name in files.names}
    notes = {short.lower(): name for short, name in contents.items() if "/" not in short}

    if "labels.csv" in notes:
        classes = _classes_from_table(files, contents, notes)
    else:
        classes = _classes_from_folders(contents)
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
    return Dataset(name, files, classes, splits)


def _common_root(names: list[str]) -> str:
    """The wrapping folders that zipping a dataset adds, which are not classes."""
    tables = [name for name in names if posixpath.basename(name).lower() == "labels.csv"]
    if len(tables) == 1:
        root = posixpath.dirname(tables[0])
    else:
        folders = {posixpath.dirname(name) for name in names if _is_image(name) and "/" in name}
        root = posixpath.commonpath(folders) if folders else ""
        if len(folders) == 1:  # A lone class is still a class.
            root = posixpath.dirname(root)
    return f"{root}/" if root else ""


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def _read(files: Files, name: str) -> tuple[bytes, str]:
    """A file's bytes, and how to name it in a message."""
    where = str(files.path / name)
    try:
        return files.read(name), where
    except OSError as error:
        raise InputError(f"Cannot read {where}: {error}") from error


def _classes_from_folders(contents: Mapping[str, str]) -> dict[str, list[str]]:
    classes: dict[str, list[str]] = {}
    for short, name in contents.items():
        if "/" in short and _is_image(short):
            classes.setdefault(short.split("/")[0], []).append(name)
    return classes


def _classes_from_table(
    files: Files, contents: Mapping[str, str], notes: Mapping[str, str]
) -> dict[str, list[str]]:
    info = read_json_object(*_read(files, notes["info.json"])) if "info.json" in notes else {}
    raw, where = _read(files, notes["labels.csv"])
    rows = read_label_table(
        raw,
        where,
        str(info.get("image_column_name", "FILE_NAME")),
        str(info.get("category_column_name", "CATEGORY")),
    )
    labels: dict[str, str] = {}
    for line, file_name, class_name in rows:
        name = contents.get(f"images/{file_name}") or contents.get(file_name)
        if name is None:
            raise InputError(f"{where}, line {line}: there is no image {file_name}.")
        if labels.setdefault(name, class_name) != class_name:
            raise InputError(
                f"{where}, line {line}: {file_name} is labelled both "
                f"{labels[name]!r} and {class_name!r}."
            )
    classes: dict[str, list[str]] = {}
    for name, class_name in labels.items():
        classes.setdefault(class_name, []).append(name)
    return classes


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
