"""What each ingredient of a fitted model adds: it is taken away, and the same tasks are scored.

python benchmarks/ablation.py MODEL DATASET
"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from handful.arrays import Floats, Mode, one_hot
from handful.ensemble.combiner import Combiner
from handful.ensemble.examiner import gram_of
from handful.frontend.sources import image_side
from handful.heads import Prototypes, SoftKMeans
from handful.heads.base import Tasks
from handful.heads.readout import Readout, project
from handful.member import checked_features
from handful.model import Model
from handful.storage import load_model
from handful_ingestion.datasets import read_dataset
from handful_ingestion.images import resize_smooth
from handful_ingestion.sampling import draw_task
from handful_ingestion.splits import ClassSet
from suites import SUITES

_MODES: tuple[Mode, ...] = ("independent", "balanced")
_PLAIN_HEADS = {"independent": Prototypes(), "balanced": SoftKMeans()}


@dataclass(frozen=True)
class Variant:
    winners: Mapping[Mode, Combiner]
    readouts: Mapping[str, Readout]


@dataclass(frozen=True)
class Opinions:
    grams: Mapping[str, Floats]
    readouts: Mapping[str, Readout]
    rows: np.ndarray
    labels: Floats
    mode: Mode

    def tasks(self, member: str) -> Tasks:
        return Tasks(self.grams[member][np.ix_(self.rows, self.rows)][None], self.labels[None])

    def scores(self, member: str) -> Floats:
        return self.readouts[member].log_probabilities(self.tasks(member), self.mode)


def variants(model: Model) -> dict[str, Variant]:
    readouts = {name: member.readout for name, member in model.members.items()}
    plain_winners = {
        mode: replace(winner, head=winner.head and _PLAIN_HEADS.get(mode))
        for mode, winner in model.winners.items()
    }
    found = {
        "the whole model": Variant(model.winners, readouts),
        "no learnt metric": Variant(
            model.winners, {name: replace(r, metric=None) for name, r in readouts.items()}
        ),
        "prototypes and soft k-means as heads": Variant(
            plain_winners, {name: replace(r, heads=_PLAIN_HEADS) for name, r in readouts.items()}
        ),
    }
    for name in readouts:
        found[f"{name} alone"] = Variant(
            dict.fromkeys(_MODES, Combiner("single", (name,))), readouts
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("dataset", type=Path, help="one with a splits.json")
    parser.add_argument("--split", choices=["valid", "test"], default="valid")
    options = parser.parse_args()
    model, dataset = load_model(options.model), read_dataset(options.dataset)
    names = (dataset.declared_splits or {})[options.split]
    side = image_side([ClassSet(dataset, names)])
    files = [dataset.classes[name] for name in names]
    images = np.stack([resize_smooth(dataset.image(f), side) for held in files for f in held])
    features = {
        name: checked_features(m.revive("cuda"), images) for name, m in model.members.items()
    }

    sizes = [len(held) for held in files]
    starts, suite, random = np.cumsum([0, *sizes]), SUITES["one-shot"], np.random.RandomState(0)
    draws = [draw_task(random, sizes, suite.shape) for _ in range(suite.tasks)]
    print(f"| one-shot, {options.split} classes | {' | '.join(_MODES)} |\n|---|---|---|")
    for title, variant in variants(model).items():
        grams = {n: gram_of(project(features[n], r.metric)) for n, r in variant.readouts.items()}
        right: dict[Mode, list[float]] = {mode: [] for mode in _MODES}
        for draw in draws:
            labels = np.concatenate([draw.support_labels, draw.query_labels])
            rows = starts[draw.classes[labels]] + np.concatenate(
                [draw.support_rows, draw.query_rows]
            )
            support = one_hot(draw.support_labels, len(draw.classes))
            for mode in _MODES:
                opinions = Opinions(grams, variant.readouts, rows, support, mode)
                predicted = variant.winners[mode].logits(opinions, mode)[0].argmax(axis=1)
                right[mode].append(np.mean(predicted == draw.query_labels))
        print(f"| {title} | {' | '.join(f'{100 * np.mean(r):.1f}' for r in right.values())} |")


if __name__ == "__main__":
    main()
