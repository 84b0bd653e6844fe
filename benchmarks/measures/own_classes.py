"""Own classes.

Five labelled images of each class, and a pile.
"""

import time

import handful
from common import Figures, Options, tabulate
from own_draws import DATASETS, Draw, draw, read_classes

PARTS = "instant", "tune", "logistic", "fine-tuning"


def instant(own: Draw) -> Figures:
    for title, mode in (("with the pile", "auto"), ("each image alone", "independent")):
        answers = handful.load().fit(own.examples, own.labels, mode=mode).predict(own.pile)
        yield f"No training, {title}", own.accuracy(answers)


def estimated(predictor: handful.Predictor, own: Draw) -> Figures:
    estimate, truth = predictor.estimate(), own.accuracy(predictor.predict(own.pile))
    low, high = estimate.interval
    yield "Tuned: the estimate's bias", 100 * estimate.accuracy - truth
    yield "Tuned: % of intervals that hold", 100 * (low <= truth / 100 <= high)


def tuned(own: Draw, seconds: float) -> Figures:
    """One run serves both modes. Alone, it forgets the pile, on which it is about to be scored."""
    began = time.monotonic()
    tuned = handful.tune(own.examples, own.labels, unlabelled=own.pile, time_limit=seconds)
    yield "Tuned: seconds taken", time.monotonic() - began
    alone = handful.Predictor(tuned._answerer.untaught())
    yield "Tuned, with the pile", own.accuracy(tuned.teach(own.pile).predict(own.pile))
    yield "Tuned, each image alone", own.accuracy(alone.predict(own.pile))
    yield from estimated(alone, own)


def measure(part: str, own: Draw, seconds: float) -> Figures:
    if part == "instant":
        yield from instant(own)
    elif part == "tune":
        yield from tuned(own, seconds)
    else:
        from peers import cropped  # Only these need the benchmark extra.

        if part == "logistic":
            yield "Logistic regression", own.accuracy(cropped.logistic_regression(own))
        else:
            yield "Plain fine-tuning", own.accuracy(cropped.fine_tuning(own, seconds))


def print_tables(options: Options, parts: list[str]) -> None:
    def of(dataset: str) -> Figures:
        classes = read_classes(options.zip(dataset))
        for part in parts:
            handful.set_cache(part == "instant" and options.keep / "features")
            for seed in options.seeds or (0, 1):
                yield from measure(part, draw(classes, seed), options.time_limit or 120)

    tabulate(options.datasets or DATASETS, of)
