"""Draws of the own-classes suite: a few labels a class, and the other images as a pile."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from handful.sorting.images.items import Item, file_item
from handful_data.datasets import read_dataset

DATASETS = ("blood", "mstar", "weeds", "xsdd_steel", "leaves", "plankton")
_MOST_CLASSES, _MOST_IMAGES, _MOST_A_CLASS = 20, 600, 60


@dataclass(frozen=True)
class Draw:
    examples: list[Item]
    labels: list[str]
    pile: list[Item]
    truth: list[str | None]
    """None for an image of no class, which is not scored."""

    def accuracy(self, answers: np.ndarray) -> float:
        pairs = zip(answers, self.truth, strict=True)
        return 100 * float(np.mean([answer == truth for answer, truth in pairs if truth]))


def read_classes(path: Path) -> dict[str, list[Item]]:
    """The same images for every seed, from the test classes if the dataset has any."""
    dataset = read_dataset(path)
    names = dataset.declared_splits["test"] if dataset.declared_splits else sorted(dataset.classes)
    names = names[:_MOST_CLASSES]
    count = min(_MOST_A_CLASS, _MOST_IMAGES // len(names))
    return {
        name: [
            file_item(dataset.files, str(file))
            for file in np.random.RandomState(seed).permutation(sorted(dataset.classes[name]))[
                :count
            ]
        ]
        for seed, name in enumerate(names)
    }


def draw(classes: dict[str, list[Item]], seed: int, pile: str = "even", shots: int = 5) -> Draw:
    """`pile` is even, or polluted: then a third of the classes have no examples."""
    ways = len(classes)
    ranks = np.random.RandomState(seed + 1).permutation(ways)
    result = Draw([], [], [], [])
    for rank, (name, images) in zip(ranks, _shuffled(classes, seed), strict=True):
        few, rest = images[:shots], images[shots:]
        known = pile != "polluted" or rank >= round(ways / 3)
        if known:
            result.examples.extend(few)
            result.labels.extend([name] * len(few))
        result.pile.extend(rest)
        result.truth.extend([name if known else None] * len(rest))
    return result


def _shuffled(classes: dict[str, list[Item]], seed: int) -> Iterator[tuple[str, list[Item]]]:
    random = np.random.RandomState(seed)
    for name, images in classes.items():
        yield name, [images[place] for place in random.permutation(len(images))]
