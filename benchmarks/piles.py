"""Piles of three kinds, from the own-classes suite and the frames suite."""

import csv
import io
import random
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from handful.sorting.images.items import Item, file_item
from handful_data.datasets import read_dataset
from own_draws import DATASETS, Draw, draw, read_classes

FRAMES = "cracks", "tiles", "wildlife"
ALL = (*DATASETS, *FRAMES)
KINDS = "even", "10 to 1", "95%"
_MOST_A_CLASS = 400


def draw_pile(path: Path, seed: int, kind: str, shots: int = 5) -> Draw:
    """A pile that is 95% one class has all that class's images, and a twentieth of others."""
    whole = draw_frames(path, seed, shots) if path.stem in FRAMES else _cropped(path, seed, kind)
    names, truth = sorted(set(whole.labels)), np.array(whole.truth)
    chance = np.random.default_rng(seed)
    classes = [chance.permutation(np.flatnonzero(truth == name)) for name in names]
    if path.stem in FRAMES:  # In life the good parts and the empty frames are the many.
        classes.sort(key=len, reverse=True)
    else:
        classes = [classes[at] for at in chance.permutation(len(classes))]
    if kind == "10 to 1":
        shares = np.geomspace(1, 0.1, len(classes))
        sizes = np.maximum(2, np.round(len(classes[0]) * shares).astype(int))
        classes = [own[:size] for own, size in zip(classes, sizes, strict=True)]
    elif kind == "95%":
        others = chance.permutation(np.concatenate(classes[1:]))
        classes = [classes[0], others[: max(2, round(len(classes[0]) / 19))]]
    kept = np.sort(np.concatenate(classes))
    return Draw(whole.examples, whole.labels, [whole.pile[at] for at in kept], truth[kept].tolist())


def draw_frames(path: Path, seed: int, shots: int = 5) -> Draw:
    """One example from each of `shots` groups of a class. The pile shares no group with them."""
    dataset = read_dataset(path)
    files = {Path(name).name: name for own in dataset.classes.values() for name in own}
    with zipfile.ZipFile(path) as archive:
        rows = list(csv.DictReader(io.StringIO(archive.read(f"{path.stem}/labels.csv").decode())))
    groups: dict[str, dict[str, list[dict]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row["CATEGORY"]][row["GROUP"]].append(row)
    chance, few = random.Random(seed), []
    for _, own in sorted(groups.items()):
        few += [chance.choice(own[group]) for group in chance.sample(sorted(own), shots)]
    used = {row["GROUP"] for row in few}

    def columns(chosen: list[dict]) -> tuple[list[Item], list[str]]:
        items = [file_item(dataset.files, files[row["FILE_NAME"]]) for row in chosen]
        return items, [row["CATEGORY"] for row in chosen]

    return Draw(*columns(few), *columns([row for row in rows if row["GROUP"] not in used]))


def _cropped(path: Path, seed: int, kind: str) -> Draw:
    dataset = read_dataset(path)
    everything = {
        name: [file_item(dataset.files, file) for file in sorted(files)[:_MOST_A_CLASS]]
        for name, files in dataset.classes.items()
    }
    own = draw(read_classes(path), seed)
    if kind == "95%":
        used = {item.name for item in own.examples}
        rest = [
            (x, c) for c in sorted(set(own.labels)) for x in everything[c] if x.name not in used
        ]
        return Draw(own.examples, own.labels, *map(list, zip(*rest, strict=True)))
    return own
