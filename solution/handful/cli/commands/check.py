"""`handful check`: audits datasets."""

import json
import logging
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from handful.cli.flags import datasets_of
from handful.core.arrays import Pixels
from handful.core.errors import HandfulError
from handful.sorting.images.blanks import BlankWatch, is_blank
from handful.sorting.images.duplicates import THUMBNAIL, duplicates, thumbnail
from handful.sorting.images.labels import NO_CLASS, check_class_count, check_classes
from handful.sorting.images.reading import SIDES
from handful.training.runs.progress import progress_bar
from handful_data.datasets import Dataset
from handful_data.errors import UnreadableImageError
from handful_data.images.reading import decoding_threads, resize_smooth

_TO_TRAIN, _TO_EVALUATE = 2, 20
_SHOWN = 10
_SIDE = 128
_KINDS = ("across splits", "across classes", "within a class")


@dataclass(frozen=True)
class _Entry:
    """One labelled image of a dataset."""

    dataset: Dataset
    file: str
    label: str
    split: str | None

    @property
    def path(self) -> str:
        return str(self.dataset.files.path / self.file)

    def read(self) -> Pixels | str:
        try:
            return thumbnail(self.dataset.image(self.file, _SIDE))
        except UnreadableImageError as error:
            return str(error)


def main(arguments: Namespace) -> None:
    with _collected_warnings() as warnings:
        findings = audit(datasets_of(arguments))
    findings["warnings"] = warnings
    print(json.dumps(findings) if arguments.json else _describe(findings))


@contextmanager
def _collected_warnings() -> Iterator[list[str]]:
    """What the readers say meanwhile, which `predict` would print."""
    warnings: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            warnings.append(record.getMessage())

    logging.root.addHandler(collector := Collector(logging.WARNING))
    try:
        yield warnings
    finally:
        logging.root.removeHandler(collector)


def audit(datasets: Sequence[Dataset]) -> dict[str, Any]:
    entries = []
    for dataset in datasets:
        _ = dataset.decoding  # Chosen once, and not by each thread.
        splits = {c: split for split, held in (dataset.declared_splits or {}).items() for c in held}
        for label, files in [*dataset.classes.items(), (NO_CLASS, dataset.of_no_class)]:
            entries += [_Entry(dataset, file, label, splits.get(label)) for file in files]
    readable, thumbnails, unreadable = [], [], []
    with ThreadPoolExecutor(decoding_threads()) as pool:
        results = progress_bar(pool.map(_Entry.read, entries), len(entries))
        for entry, result in zip(entries, results, strict=True):
            if isinstance(result, str):
                unreadable.append(result)
            else:
                readable.append(entry)
                thumbnails.append(result)
    _warn_of_blanks(readable, thumbnails)
    same: dict[str, list[list[str]]] = {kind: [] for kind in _KINDS}
    for group in _duplicate_groups(readable, thumbnails):
        same[_kind(group)].append([entry.path for entry in group])
    counts = Counter((entry.dataset.name, entry.label) for entry in readable)
    described = [
        {
            "name": dataset.name,
            "classes": {label: counts[dataset.name, label] for label in dataset.classes},
            "refusal": _refusal(dataset, [c for c in dataset.classes if counts[dataset.name, c]]),
            "splits": {split: len(held) for split, held in (dataset.declared_splits or {}).items()},
        }
        for dataset in datasets
    ]
    return {"datasets": described, "unreadable": unreadable, "duplicates": same}


def _duplicate_groups(entries: Sequence[_Entry], thumbnails: list[Pixels]) -> list[list[_Entry]]:
    stack = np.array(thumbnails, np.uint8).reshape(-1, THUMBNAIL, THUMBNAIL, 3)
    groups: dict[int, list[_Entry]] = {}
    for first, entry in zip(duplicates(stack, _SIDE).tolist(), entries, strict=True):
        groups.setdefault(first, []).append(entry)
    return [group for group in groups.values() if len(group) > 1]


def _warn_of_blanks(entries: Sequence[_Entry], thumbnails: Sequence[Pixels]) -> None:
    with BlankWatch() as watch:
        for entry, small in zip(entries, thumbnails, strict=True):
            if blank := is_blank(small):  # A speck may show only at the size that a model sees.
                image = entry.dataset.image(entry.file, SIDES[1])
                blank = is_blank(resize_smooth(image, min(SIDES[1], max(image.size))))
            watch.see(entry.path, None, blank)


def _refusal(dataset: Dataset, readable: Sequence[str]) -> str | None:
    """Why `predict` would not take it as its examples."""
    others = [NO_CLASS] * bool(dataset.of_no_class)
    try:
        check_class_count(dataset.classes)
        check_classes(dataset.classes, [*readable, *others])
    except HandfulError as error:
        return f"{dataset.name}: {error}"
    return None


def _kind(group: Sequence[_Entry]) -> str:
    if len({entry.split for entry in group} - {None}) > 1:
        return _KINDS[0]
    return _KINDS[1] if len({(e.dataset.name, e.label) for e in group}) > 1 else _KINDS[2]


def _describe(findings: dict[str, Any]) -> str:
    lines, untrainable, small = [], list[str](), list[str]()
    for dataset in findings["datasets"]:
        sizes = list(dataset["classes"].values())
        lines.append(
            f"{dataset['name']}: {sum(sizes)} images in {len(sizes)} classes, "
            f"{min(sizes)} to {max(sizes)} a class, median {median_low(sizes)}."
        )
        if dataset["splits"]:
            lines += ["  Classes: " + ", ".join(f"{n} {s}" for s, n in dataset["splits"].items())]
        if median_low(sizes) < _TO_EVALUATE and not dataset["splits"]:
            continue  # Few examples a class are what `predict` and `tune` expect.
        for label, size in dataset["classes"].items():
            if size < _TO_EVALUATE:
                entry = f"{dataset['name']}: {label} ({size})"
                (untrainable if size < _TO_TRAIN else small).append(entry)
    refusals = (dataset["refusal"] for dataset in findings["datasets"])
    problems = {
        "Refused by predict and tune": list(filter(None, refusals)),
        "Unreadable files": findings["unreadable"],
        **{
            f"Duplicates {kind}": [" = ".join(group) for group in groups]
            for kind, groups in findings["duplicates"].items()
        },
        f"Classes too small for fit, which needs {_TO_TRAIN} images": untrainable,
        f"Classes too small for evaluate's default episodes of {_TO_EVALUATE} images": small,
    }
    for title, items in problems.items():
        if items:
            lines += ["", f"{title}: {len(items)}", *(f"  {item}" for item in items[:_SHOWN])]
        if len(items) > _SHOWN:
            lines.append(f"  and {len(items) - _SHOWN} more; --json lists all")
    if warnings := len(findings["warnings"]):
        lines += ["", f"Warnings: {warnings}, on standard error; --json lists them"]
    return "\n".join(
        lines if warnings or any(problems.values()) else [*lines, "No problems found."]
    )
