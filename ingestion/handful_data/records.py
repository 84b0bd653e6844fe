"""Reads Meta-Dataset's `dataset_spec.json` and TFRecord files, without TensorFlow."""

import io
import struct
from collections.abc import Iterator
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import IO, Any

from .errors import InputError
from .text import read_json_object, whole_number

SPEC = "dataset_spec.json"
_GRAPHS = "split_subgraphs"
_HEADER = struct.Struct("<QI")  # A record's length, and a checksum of that.
_FOOTER_BYTES = 4


class Records:
    """A folder of TFRecords, seen as image files named `<class file>/<row>`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.names: list[str] = []
        self._spans: dict[str, list[tuple[int, int]]] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Records, (self.path,)

    def has(self, name: str) -> bool:
        return name in self.names

    def open(self, name: str) -> IO[bytes]:
        file_name, _, row = name.rpartition("/")
        if file_name not in self._spans:
            self._spans[file_name] = list(_record_spans(self.path / file_name))
        if int(row) >= len(self._spans[file_name]):
            raise OSError(f"the file has fewer whole records than {SPEC} says")
        start, length = self._spans[file_name][int(row)]
        with (self.path / file_name).open("rb") as file:
            file.seek(start)
            return io.BytesIO(_image_of(file.read(length)))

    def peek(self, name: str, count: int) -> bytes:
        return self.open(name).read(count)


def read_records(path: Path) -> tuple[Records, dict[str, list[str]], dict[str, list[str]]]:
    """The files, each class's images, and the splits. Classes are in the order of their ids."""
    where = str(path / SPEC)
    spec = read_json_object((path / SPEC).read_bytes(), where)
    records = Records(path)
    classes: dict[str, list[str]] = {}
    splits: dict[str, list[str]] = {}
    try:
        first = 0
        for split, count in _class_counts(spec).items():
            ids, first = range(first, first + count), first + count
            files = {n: spec.get("file_pattern", "{}.tfrecords").replace("{}", str(n)) for n in ids}
            missing = [name for name in files.values() if not (path / name).is_file()]
            splits[split] = []
            if len(missing) == count:  # A split that this folder does not serve.
                continue
            if missing:
                raise InputError(f"{path / missing[0]} is missing, but {SPEC} lists its class.")
            for class_id, file_name in files.items():
                name = str(spec["class_names"][str(class_id)])
                # A hierarchical spec counts by split and WordNet id, which is the class's name.
                keys = (split.upper(), name) if _GRAPHS in spec else (str(class_id),)
                rows = range(_count(spec, "images_per_class", *keys))
                name = f"{name} ({class_id})" if name in classes else name
                classes[name] = [f"{file_name}/{row}" for row in rows]
                records.names += classes[name]
                splits[split].append(name)
    except ValueError as error:
        raise InputError(f"{where}: {error}.") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{where} is not a dataset spec: {error!r}") from error
    return records, classes, splits


def _record_spans(path: Path) -> Iterator[tuple[int, int]]:
    """The start and length of each whole record."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            start, length = file.tell(), _HEADER.unpack(header)[0]
            if start + length > size:
                return
            yield start, length
            file.seek(start + length + _FOOTER_BYTES)


def _class_counts(spec: dict[str, Any]) -> dict[str, int]:
    splits = ("TRAIN", "VALID", "TEST")
    if _GRAPHS in spec:  # The classes are each graph's leaves.
        return {s.lower(): sum(not n["children_ids"] for n in spec[_GRAPHS][s]) for s in splits}
    if "superclasses_per_split" not in spec:
        return {split.lower(): _count(spec, "classes_per_split", split) for split in splits}
    counts, first = {}, 0
    for split in splits:
        groups = range(first, first + _count(spec, "superclasses_per_split", split))
        counts[split.lower()] = sum(_count(spec, "classes_per_superclass", str(n)) for n in groups)
        first = groups.stop
    return counts


def _count(spec: dict[str, Any], *keys: str) -> int:
    return whole_number(".".join(keys), reduce(getitem, keys, spec), 0)


def _image_of(example: bytes) -> bytes:
    """Example.features.feature["image"].bytes_list.value[0], by field number."""
    try:
        for number, entry in _fields(dict(_fields(example))[1]):
            parts = dict(_fields(entry))
            if number == 1 and parts[1] == b"image":
                return next(_fields(dict(_fields(parts[2]))[1]))[1]
    except (LookupError, StopIteration) as error:
        raise OSError("the record is not a tf.train.Example") from error
    raise OSError("the record has no image")


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """The fields of a protocol buffer in which all are length-delimited, as these are."""
    at = 0
    while at < len(message):
        number, length, shift = message[at] >> 3, 0, 0
        while True:
            at += 1
            length |= (message[at] & 0x7F) << shift
            shift += 7
            if message[at] < 0x80:
                break
        yield number, message[at + 1 : at + 1 + length]
        at += 1 + length
