"""Accuracy on a user's own classes, from five labels of each. See docs/benchmarks.md.

python benchmarks/own_classes.py DATA [--seeds 0 1] [--time-limit 120] [--parts instant tune]
"""

import argparse
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import handful
from common import Figures, tabulate
from own_draws import DATASETS, Draw, draw, read_classes

PARTS = ("instant", "estimate", "look", "tune", "logistic", "fine-tuning")
_ESTIMATED_DRAWS = 10


def instant(classes: dict, seed: int) -> Figures:
    for pile in ("even", "long-tailed", "partial", "polluted"):
        own = draw(classes, seed, pile)
        alone, joint = (
            own.accuracy(handful.load().fit(own.examples, own.labels, mode=mode).predict(own.pile))
            for mode in ("independent", "joint")
        )
        if pile == "even":
            yield "Instant, each image alone", alone
            yield "Instant, `joint`", joint
        yield f"`joint` less `independent`, {pile} pile", joint - alone


def look(classes: dict, seeds: list[int]) -> Figures:
    """What it costs to let the examples choose. Only the first run embeds the whole images."""

    def run(own: Draw, how: str) -> tuple[float, float]:
        began = time.monotonic()
        answers = handful.load().fit(own.examples, own.labels, look=how).predict(own.pile)
        return time.monotonic() - began, own.accuracy(answers)

    cold = run(draw(classes, seeds[0]), "whole")[0]
    for own in (draw(classes, seed) for seed in seeds):
        (warm, whole), (seconds, chosen) = run(own, "whole"), run(own, "auto")
        yield "`--look whole`", whole
        yield "`--look auto`", chosen
        yield "`--look auto`: % of the time of `whole`", 100 * (cold + seconds - warm) / cold


def estimated(name: str, predictor: handful.Predictor, own: Draw) -> Figures:
    estimate, truth = predictor.estimate(), own.accuracy(predictor.predict(own.pile))
    low, high = estimate.interval
    yield f"{name}: the estimate's bias", 100 * estimate.accuracy - truth
    yield f"{name}: % of intervals that hold", 100 * (low <= truth / 100 <= high)


def tuned(own: Draw, seconds: float) -> Figures:
    """One run serves both modes. Alone, it forgets the pile, on which it is about to be scored."""
    began = time.monotonic()
    tuned = handful.tune(own.examples, own.labels, unlabelled=own.pile, time_limit=seconds)
    yield "Tuned: seconds taken", time.monotonic() - began
    alone = handful.Predictor(tuned._answerer.untaught())
    yield "Tuned with the pile, `joint`", own.accuracy(tuned.teach(own.pile).predict(own.pile))
    yield "Tuned, each image alone", own.accuracy(alone.predict(own.pile))
    yield from estimated("Tuned", alone, own)


@cache
def _encoder() -> object:
    from peers import EasyFsl

    return EasyFsl()


def measure(part: str, classes: dict, seeds: list[int], seconds: float) -> Figures:
    if part == "look":
        with TemporaryDirectory() as scratch:
            handful.set_cache(scratch)
            yield from look(classes, seeds)
        handful.set_cache(False)
        return
    if part in ("logistic", "fine-tuning"):
        import own_peers  # Only these need the benchmark extra.
    for seed in range(seeds[0], seeds[0] + _ESTIMATED_DRAWS) if part == "estimate" else seeds:
        own = draw(classes, seed)
        if part == "instant":
            yield from instant(classes, seed)
        elif part == "estimate":
            alone = handful.load().fit(own.examples, own.labels, mode="independent")
            yield from estimated("Instant", alone, own)
        elif part == "tune":
            yield from tuned(own, seconds)
        elif part == "logistic":
            answers = own_peers.logistic_regression(_encoder(), own)
            yield "Logistic regression", own.accuracy(answers)
        else:
            yield "Plain fine-tuning", own.accuracy(own_peers.fine_tuning(own, seconds))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of zips")
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1], help="develop from 10 up")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--time-limit", type=float, default=120, help="360 without native bf16")
    options = parser.parse_args()

    def measure_all(dataset: str) -> Figures:
        classes = read_classes(options.data / f"{dataset}.zip")
        for part in options.parts:
            yield from measure(part, classes, options.seeds, options.time_limit)

    tabulate(options.datasets, measure_all)
