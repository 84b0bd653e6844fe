"""Reads the competitions' folders, which hold several datasets and say what each is for."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .datasets import SPLITS, Dataset, read_dataset
from .errors import InputError
from .images.rasters import Decoding
from .records import SPEC
from .text import read_json_object

_META_SPLITS = Path("info", "meta_splits.txt")
_RECORD_FOLDERS = {"meta_train": ("train", "valid"), "meta_test": ("test",)}
_ALBUM_LISTS = {"meta-train": "train", "meta-test": "test"}


def read_datasets(
    paths: Sequence[os.PathLike[str]], decoding: Decoding | None = None
) -> list[Dataset]:
    """Read every dataset in `paths`. Names are made distinct, since scores are grouped by them."""
    datasets: list[Dataset] = []
    for number, path in enumerate(paths, start=1):
        taken = {dataset.name for dataset in datasets}
        for dataset in _read(path):
            name = f"{dataset.name} ({number})" if dataset.name in taken else dataset.name
            datasets.append(replace(dataset, name=name, asked=decoding or Decoding()))
    return datasets


def _read(place: os.PathLike[str]) -> list[Dataset]:
    path = Path(place)
    if (path / _META_SPLITS).is_file():
        return _album(path)
    found = [name for name in _RECORD_FOLDERS if (path / name / SPEC).is_file()]
    if not found:
        return [read_dataset(place)]
    datasets = []
    for name in found:
        dataset = read_dataset(path / name)
        declared = dataset.declared_splits or {}
        splits = {s: declared[s] if s in _RECORD_FOLDERS[name] else [] for s in SPLITS}
        datasets.append(replace(dataset, name=path.resolve().name, declared_splits=splits))
    return datasets


def _album(path: Path) -> list[Dataset]:
    where = path / _META_SPLITS
    lists = read_json_object(where.read_bytes(), str(where))
    datasets, seen = [], set()
    for key, split in _ALBUM_LISTS.items():
        names = lists.get(key)
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{where} needs a list of dataset folders under {key!r}.")
        for name in names:
            if name in seen:
                raise InputError(f"{where} lists {name!r} twice.")
            seen.add(name)
            dataset = read_dataset(path / name)
            splits = {s: list(dataset.classes) if s == split else [] for s in SPLITS}
            datasets.append(replace(dataset, declared_splits=splits))
    return datasets
