"""`handful check`: audits datasets."""

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from statistics import median_low
from typing import Any

from handful.cli.flags import datasets_of
from handful.core.arrays import Pixels
from handful.sorting.images.duplicates import THUMBNAIL, look_alikes, thumbnail
from handful.training.runs.progress import progress_bar
from handful_data.datasets import Dataset
from handful_data.errors import UnreadableImageError
from handful_data.images.reading import decoding_threads

_TO_TRAIN, _TO_EVALUATE = 2, 20
_SHOWN = 10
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
            return thumbnail(self.dataset.image(self.file, 8 * THUMBNAIL))
        except UnreadableImageError as error:
            return str(error)


def main(arguments: Namespace) -> None:
    findings = audit(datasets_of(arguments))
    print(json.dumps(findings) if arguments.json else _describe(findings))


def audit(datasets: Sequence[Dataset]) -> dict[str, Any]:
    entries = []
    for dataset in datasets:
        _ = dataset.decoding  # Chosen once, and not by each thread.
        splits = {c: split for split, held in (dataset.declared_splits or {}).items() for c in held}
        for label, files in dataset.classes.items():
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
    duplicates: dict[str, list[list[str]]] = {kind: [] for kind in _KINDS}
    for places in look_alikes(thumbnails):
        group = [readable[place] for place in places]
        duplicates[_kind(group)].append([entry.path for entry in group])
    counts = Counter((entry.dataset.name, entry.label) for entry in readable)
    described = [
        {
            "name": dataset.name,
            "classes": {label: counts[dataset.name, label] for label in dataset.classes},
            "splits": {split: len(held) for split, held in (dataset.declared_splits or {}).items()},
        }
        for dataset in datasets
    ]
    return {"datasets": described, "unreadable": unreadable, "duplicates": duplicates}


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
    problems = {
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
    return "\n".join(lines if any(problems.values()) else [*lines, "No problems found."])
