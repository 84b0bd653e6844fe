"""What each ingredient of a fitted model adds: it is taken away, and the same tasks are scored.

python benchmarks/ablation.py MODEL DATASET
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from accuracy import solve
from common import print_table
from handful.core.arrays import Pixels
from handful.core.choices import Mode
from handful.core.episodes import image_key
from handful.methods.ensemble.combiner import Combiner
from handful.methods.ensemble.image_sets import Features
from handful.methods.heads import Prototypes, SoftKMeans
from handful.methods.heads.readout import project
from handful.model.model import MetaModel
from handful.model.storage import load_model
from suites import SUITES, pool_of, read_split

_MODES: tuple[Mode, ...] = ("independent", "balanced")
_PLAIN_HEADS = {"independent": Prototypes(), "balanced": SoftKMeans()}


class Embedded(MetaModel):
    """A variant that looks its features up, since none changes an encoder."""

    raw: Features
    places: dict[bytes, int]

    def features(self, images: Pixels, remember: bool = True) -> Features:
        rows = [self.places[image_key(image)] for image in images]
        return {name: project(self.raw[name][rows], r.metric) for name, r in self.readouts.items()}


def variants(model: MetaModel) -> Iterator[tuple[str, Embedded]]:
    def variant(winners: dict, **change: object) -> Embedded:
        members = model.members.items()
        return Embedded(
            {n: replace(m, readout=replace(m.readout, **change)) for n, m in members}, winners, {}
        )

    winners = {mode: model.winners[mode] for mode in _MODES}
    plain = {mode: replace(c, head=c.head and _PLAIN_HEADS[mode]) for mode, c in winners.items()}
    yield "The whole model", variant(winners)
    yield "No learnt metric", variant(winners, metric=None)
    yield "Prototypes and soft k-means as heads", variant(plain, heads=_PLAIN_HEADS)
    names = tuple(model.members)
    yield "The plain mean of all", variant(dict.fromkeys(_MODES, Combiner("mean", names)))
    for name in names if len(names) > 2 else ():
        others = Combiner("mean", tuple(other for other in names if other != name))
        yield f"The mean without {name}", variant(dict.fromkeys(_MODES, others))
    for name in names:
        yield f"{name} alone", variant(dict.fromkeys(_MODES, Combiner("single", (name,))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path, help="one with a splits.json")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    options = parser.parse_args()
    model, classes = load_model(options.model), read_split(options.dataset, options.split)
    pool = pool_of(classes)
    Embedded.places = {image_key(image): place for place, image in enumerate(pool)}
    Embedded.raw = {n: m.rebuild("cuda").embed(pool) for n, m in model.members.items()}

    def score(variant: MetaModel, mode: Mode) -> str:
        results = solve(variant, mode, SUITES["one-shot"].draw(classes, seed=0))
        return f"{100 * np.mean([result.accuracy for result in results]):.1f}"

    print_table(
        [f"One-shot, {options.split} classes", *_MODES],
        ([title, *(score(variant, mode) for mode in _MODES)] for title, variant in variants(model)),
    )


if __name__ == "__main__":
    main()
