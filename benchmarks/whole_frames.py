"""Whole frames, in which what matters is small: classes, and good examples only.

python benchmarks/whole_frames.py DATA [--parts classes good-only faults] [--cache DIR]
"""

import argparse
import random
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import handful
from common import Figures, tabulate
from handful.sorting.boxes.reading import boxes_if_any
from handful.sorting.images.items import Item
from handful.sorting.images.labels import labelled
from handful_data.datasets import DatasetPath
from handful_data.images.rasters import Decoding

DATASETS = "cracks", "tiles", "wildlife"
PARTS = "classes", "good-only", "alarms", "faults", "speed", "tune", "marks"
_NORMAL = "good", "empty"
_SHOTS, _GOOD_SHOTS, _MANY_GOOD, _FAULTS = 5, 16, 50, 3
_TIMED = 48


@dataclass(frozen=True)
class Draw:
    examples: list[Item]
    labels: list[str]
    pile: list[Item]
    truth: list[str]

    @property
    def is_faulty(self) -> np.ndarray:
        return ~np.isin(self.truth, _NORMAL)

    def accuracy(self, answers: Sequence[str]) -> float:
        return 100 * balanced_accuracy_score(self.truth, answers)


def draw(frames: list[tuple[Item, str]], seed: int, shots: int, good_only: bool = False) -> Draw:
    """An example from each of `shots` groups of a class. The pile has none of those groups."""
    groups: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item, label in frames:
        groups[label][item.group].append(item)
    chance = random.Random(seed)
    few = [
        (chance.choice(groups[label][group]), label)
        for label in sorted(groups)
        if label in _NORMAL or not good_only
        for group in chance.sample(sorted(groups[label]), shots)
    ]
    return _with_pile(few, frames)


def _with_pile(few: list[tuple[Item, str]], frames: list[tuple[Item, str]]) -> Draw:
    used = {item.group for item, _ in few}
    pile = [(item, label) for item, label in frames if item.group not in used]
    return Draw(*(list(column) for pairs in (few, pile) for column in zip(*pairs, strict=True)))


def classes(own: Draw) -> Figures:
    from frame_peers import logistic_regression

    answers = logistic_regression(_peer(), own.examples, own.labels, own.pile)
    yield "Logistic regression on the class token", own.accuracy(answers)
    for title, look in (("Handful, `--look whole`", "whole"), ("Handful, by default", "auto")):
        predictor = handful.load().fit(own.examples, own.labels, look=look)
        yield title, own.accuracy(predictor.predict(own.pile))
    yield "% of draws that look closely", 100 * (predictor.look == "close")


def inspected(title: str, own: Draw, is_faulty: np.ndarray | None = None) -> Figures:
    answers = list(handful.load().fit(own.examples, own.labels).explain(own.pile))
    novelty, faulty = np.array([answer.novelty for answer in answers]), own.is_faulty
    flagged = np.array([answer.label not in _NORMAL for answer in answers])
    yield f"{title}: AUROC", 100 * roc_auc_score(faulty, novelty)
    yield f"{title}: false alarms, of 10% asked", 100 * flagged[~faulty].mean()
    yield f"{title}: faults caught", 100 * flagged[faulty].mean()
    caught = novelty[faulty] > np.quantile(novelty[~faulty], 0.9)
    yield f"{title}: caught at exactly 10%", 100 * caught.mean()
    if is_faulty is not None and is_faulty.any():
        yield f"{title}: caught of the other kinds", 100 * flagged[is_faulty].mean()


def good_only(own: Draw) -> Figures:
    scores = _peer().anomaly_scores(own.examples, own.pile)
    yield "AnomalyDINO's method: AUROC", 100 * roc_auc_score(own.is_faulty, scores)
    yield next(inspected("Handful", own))


def faults(frames: list[tuple[Item, str]], seed: int) -> Figures:
    groups = {item.group for item, label in frames if label in _NORMAL}
    good = draw(frames, seed, min(_MANY_GOOD, 3 * len(groups) // 4), good_only=True)
    few = list(zip(good.examples, good.labels, strict=True))
    others = [pair for pair in zip(good.pile, good.truth, strict=True) if pair[1] not in _NORMAL]
    both = _with_pile([*few, *random.Random(seed).sample(others, _FAULTS)], frames)
    unseen = ~np.isin(both.truth, both.labels)
    alone = Draw(good.examples, good.labels, both.pile, both.truth)
    yield from inspected("Good alone", alone, unseen)
    yield from inspected(f"With {_FAULTS} faulty", both, unseen)


def speed(own: Draw) -> Figures:
    """From files to scores, with the examples already learnt and nothing in a cache."""
    from frame_peers import Peer

    handful.set_cache(False)
    pile, peer, seconds = own.pile[:_TIMED], Peer(), []
    predictor = handful.load().fit(own.examples, own.labels)
    peer.anomaly_scores(own.examples, [])
    for answer in (
        lambda: peer.anomaly_scores(own.examples, pile),
        lambda: predictor.predict(pile),
    ):
        began = time.monotonic()
        answer()
        seconds.append(time.monotonic() - began)
    yield "AnomalyDINO's method in fp32: images a second", len(pile) / seconds[0]
    yield "Handful: images a second", len(pile) / seconds[1]
    yield "Handful: times as fast", seconds[0] / seconds[1]


def marked(own: Draw, boxes: dict[str, Sequence[handful.Box]]) -> Figures:
    given = {item: boxes.get(item.name, ()) for item in own.examples}
    points = {item: [handful.Box(*box.centre) for box in given[item]] for item in given}
    for title, marks in ("No marks", None), ("Boxes", given), ("Their centres, as points", points):
        predictor = handful.load().fit(own.examples, own.labels, boxes=marks)
        yield title, own.accuracy(predictor.predict(own.pile))


def tuned(own: Draw, seconds: float | None) -> Figures:
    instant = handful.load().fit(own.examples, own.labels)
    yield "Before `tune`", own.accuracy(instant.predict(own.pile))
    predictor = handful.tune(own.examples, own.labels, time_limit=seconds, verbose=False)
    yield "After `tune`", own.accuracy(predictor.predict(own.pile))


@cache
def _peer():
    from frame_peers import Peer  # Only the peers need the benchmark extra.

    return Peer()


@cache
def _boxes_of(dataset: Path) -> dict[str, Sequence[handful.Box]]:
    frames = boxes_if_any(DatasetPath(dataset), (), Decoding()) or ()
    return {own.item.name: own.boxes for own in frames}


def measure(dataset: str, options: argparse.Namespace) -> Figures:
    frames = sorted(zip(*labelled(options.data / f"{dataset}.zip", None), strict=True), key=_name)
    first = options.first_seed
    for part in options.parts:
        draws = options.draws or {"good-only": 2, "alarms": 10, "faults": 10, "speed": 1}.get(
            part, 6
        )
        for seed in range(first, first + draws):
            if part == "classes":
                yield from classes(draw(frames, seed, _SHOTS))
            elif part == "tune":
                yield from tuned(draw(frames, seed, _SHOTS), options.time_limit)
            elif part == "marks":
                if boxes := _boxes_of(options.data / f"{dataset}.zip"):
                    yield from marked(draw(frames, seed, _SHOTS), boxes)
            elif part == "faults":
                yield from faults(frames, seed)
            elif part == "alarms":
                yield from inspected("Ten draws", draw(frames, seed, _GOOD_SHOTS, good_only=True))
            else:
                run = speed if part == "speed" else good_only
                yield from run(draw(frames, seed, _GOOD_SHOTS, good_only=True))


def _name(frame: tuple[Item, str]) -> str:
    return frame[0].name


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of zips")
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:4])
    parser.add_argument("--first-seed", type=int, default=0, help="develop from 10 up")
    parser.add_argument("--draws", type=int, help="default: as docs/benchmarks.md reports")
    parser.add_argument("--time-limit", type=float, help="of tune")
    parser.add_argument("--cache", type=Path, help="keep features here from one run to the next")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        handful.set_cache(arguments.cache or scratch)
        tabulate(arguments.datasets, lambda dataset: measure(dataset, arguments))
