"""Piles of three kinds, from the own-classes suite and the frames suite."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from frame_draws import FRAMES, draw_frames
from handful.sorting.images.items import file_item
from handful_data.datasets import read_dataset
from own_draws import DATASETS, Draw, draw, read_classes

ALL = (*DATASETS, *FRAMES)
KINDS = "even", "10 to 1", "95%"
_MOST_A_CLASS = 400


def draw_pile(path: Path, seed: int, kind: str) -> Draw:
    """A pile that is 95% one class has all that class's images, and a twentieth of others."""
    whole = _frames(path, seed) if path.stem in FRAMES else _cropped(path, seed, kind)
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


def _frames(path: Path, seed: int) -> Draw:
    """Handful is not told the groups."""
    own = draw_frames(path, seed)
    examples, pile = ([replace(x, group=None) for x in some] for some in (own.examples, own.pile))
    return replace(own, examples=examples, pile=pile)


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
