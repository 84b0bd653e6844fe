"""Sorting a pile with a simulated labeller, on the own-classes suite. See docs/benchmarks.md.

python benchmarks/pile.py DATA [--seeds 0 1 2 3 4] [--parts suggest discover names]
"""

import argparse
import os
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

import handful
from common import Figures, tabulate
from handful.sorting.images.items import Item
from own_draws import DATASETS, draw, read_classes

_ROUNDS = 5


def suggested(pool: Sequence[Item], truth: dict, batch: int, seed: int) -> Iterator[Item]:
    """The images that a labeller is given, who answers each batch before the next is chosen."""
    by_name, given = {image.name: image for image in pool}, list[Item]()
    while True:
        labels = [truth[image.name] for image in given]
        if len(set(labels)) < 2:
            chosen = handful.suggest(pool, batch, seed=seed, skip=given)
        else:
            chosen = handful.load().fit(given, labels).suggest(pool, batch, seed=seed)
        if not chosen:
            return
        given += (by_name[one.image] for one in chosen)
        yield from given[-len(chosen) :]


def suggest(classes: dict, seed: int) -> Figures:
    truth = {image.name: label for label, images in classes.items() for image in images}
    images = np.random.RandomState(seed).permutation([*chain(*classes.values())]).tolist()
    scored, pool = images[: len(images) // 4], images[len(images) // 4 :]
    for title, order in (
        ("random", pool),
        ("suggested", suggested(pool, truth, len(classes), seed)),
    ):
        given = [image for _, image in zip(range(_ROUNDS * len(classes)), order, strict=False)]
        labels, rest = [truth[x.name] for x in given], [x for x in pool if x not in given]
        for mode, pile in (("independent", scored), ("joint", scored + rest)):
            answers = handful.load().fit(given, labels, mode=mode).predict(pile)
            right = [a == truth[image.name] for a, image in zip(answers, scored, strict=False)]
            yield f"Accuracy, {title} labels, `{mode}`", 100 * float(np.mean(right))


def discover(classes: dict, seed: int) -> Figures:
    own = draw(classes, seed, "long-tailed", shots=0)
    truth = {image.name: label for image, label in zip(own.pile, own.truth, strict=True)}

    def needed(order: Iterator[Item]) -> int:
        unmet = set(classes)
        return next(n for n, x in enumerate(order, 1) if not (unmet := unmet - {truth[x.name]}))

    random = np.random.RandomState(seed)
    orders = (iter(random.permutation(own.pile)) for _ in range(200))
    yield "Labels to meet every class, random", float(np.mean(list(map(needed, orders))))
    yield (
        "Labels to meet every class, suggested",
        needed(suggested(own.pile, truth, len(classes), seed)),
    )


def names(classes: dict, seed: int) -> Figures:
    own, model, words = draw(classes, seed, shots=1), handful.load(), list(classes)
    yield "Names alone", own.accuracy(model.fit(classes=words).predict(own.pile))
    one = model.fit(own.examples, own.labels, mode="independent")
    yield "One example", own.accuracy(one.predict(own.pile))
    both = model.fit(own.examples, own.labels, classes=words, mode="independent")
    yield "Names and one example", own.accuracy(both.predict(own.pile))


PARTS = {part.__name__: part for part in (suggest, discover, names)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of zips")
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="develop from 10 up")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS)[:-1])
    parser.add_argument("--cache", default="", help="the feature cache's folder")
    options = parser.parse_args()
    os.environ["HANDFUL_CACHE"] = options.cache  # Nothing here is timed.

    def measure(dataset: str) -> Figures:
        classes = read_classes(options.data / f"{dataset}.zip")
        for part in options.parts:
            for seed in options.seeds:
                yield from PARTS[part](classes, seed)

    tabulate(options.datasets, measure, verbose=False)
