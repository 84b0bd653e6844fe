"""Whole frames.

What matters in them is small. They are sorted into classes, or judged by good examples only.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import handful
from common import Figures, Options, tabulate
from frame_draws import FRAMES, NORMAL, draw_frames
from handful.sorting.boxes.reading import boxes_if_any
from handful_data.datasets import DatasetPath
from handful_data.images.rasters import Decoding
from own_draws import Draw

PARTS = {"classes": 6, "marks": 6, "good-only": 2, "alarms": 10}
"""With the number of draws of each."""
_GOOD_SHOTS = 16


def balanced(own: Draw, answers: Sequence[str]) -> float:
    return 100 * balanced_accuracy_score(own.truth, answers)


def is_faulty(own: Draw) -> np.ndarray:
    return ~np.isin(own.truth, NORMAL)


def classes(own: Draw) -> Figures:
    from peers.frames import logistic_regression

    answers = logistic_regression(_peer(), own.examples, own.labels, own.pile)
    yield "Logistic regression on the class token", balanced(own, answers)
    for title, look in (("Handful, `--look whole`", "whole"), ("Handful, by default", "auto")):
        predictor = handful.load().fit(own.examples, own.labels, look=look)
        yield title, balanced(own, predictor.predict(own.pile))
    yield "% of draws that look closely", 100 * (predictor.look == "close")


def inspected(title: str, own: Draw) -> Figures:
    answers = list(handful.load().fit(own.examples, own.labels).explain(own.pile))
    novelty, faulty = np.array([answer.novelty for answer in answers]), is_faulty(own)
    flagged = np.array([answer.label not in NORMAL for answer in answers])
    yield f"{title}: AUROC", 100 * roc_auc_score(faulty, novelty)
    yield f"{title}: false alarms, of 10% asked", 100 * flagged[~faulty].mean()
    yield f"{title}: faults caught", 100 * flagged[faulty].mean()
    caught = novelty[faulty] > np.quantile(novelty[~faulty], 0.9)
    yield f"{title}: caught at exactly 10%", 100 * caught.mean()


def good_only(own: Draw) -> Figures:
    scores = _peer().anomaly_scores(own.examples, own.pile)
    yield "AnomalyDINO's method: AUROC", 100 * roc_auc_score(is_faulty(own), scores)
    yield next(inspected("Handful", own))


def marked(own: Draw, boxes: dict[str, Sequence[handful.Box]]) -> Figures:
    given = {item: boxes.get(item.name, ()) for item in own.examples}
    points = {item: [handful.Box(*box.centre) for box in given[item]] for item in given}
    for title, marks in ("No marks", None), ("Boxes", given), ("Their centres, as points", points):
        predictor = handful.load().fit(own.examples, own.labels, boxes=marks)
        yield title, balanced(own, predictor.predict(own.pile))


@cache
def _peer():
    from peers.frames import Peer  # Only the peers need the benchmark extra.

    return Peer()


@cache
def _boxes_of(dataset: Path) -> dict[str, Sequence[handful.Box]]:
    frames = boxes_if_any(DatasetPath(dataset), (), Decoding()) or ()
    return {own.item.name: own.boxes for own in frames}


def measure(dataset: Path, part: str, seeds: Sequence[int]) -> Figures:
    for seed in seeds:
        if part == "classes":
            yield from classes(draw_frames(dataset, seed))
        elif part == "marks":
            if boxes := _boxes_of(dataset):
                yield from marked(draw_frames(dataset, seed), boxes)
        elif part == "alarms":
            yield from inspected(
                "Ten draws", draw_frames(dataset, seed, _GOOD_SHOTS, good_only=True)
            )
        else:
            yield from good_only(draw_frames(dataset, seed, _GOOD_SHOTS, good_only=True))


def print_tables(options: Options, parts: list[str]) -> None:
    handful.set_cache(options.keep / "features")

    def of(dataset: str) -> Figures:
        for part in parts:
            yield from measure(options.zip(dataset), part, options.seeds or range(PARTS[part]))

    tabulate(options.datasets or FRAMES, of)
