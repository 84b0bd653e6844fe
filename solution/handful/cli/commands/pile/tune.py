"""`handful tune`: fine-tunes on a user's own examples or marked frames, and saves the result."""

import sys
from argparse import Namespace

from handful.api.predictor import Predictor
from handful.cli.flags import boxes_of, decoding_of, examples_of, places, run_of
from handful.cli.predictors import allowed
from handful.cli.reporting import report_file, show_estimate
from handful.core.errors import HandfulError
from handful.model.model import MetaModel
from handful.sorting.boxes.marking import with_marks
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.images.items import items_of
from handful.sorting.learning.finder_job import run_tune_finder
from handful.sorting.learning.jobs import run_tune
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.loading import open_model
from handful.sorting.predictor.looking import describe
from handful.sorting.reports.evaluation_page import MARK
from handful.sorting.reports.finds import format_finds, warnings_of
from handful.sorting.reports.leaderboard import format_leaderboard


def main(arguments: Namespace) -> None:
    if not arguments.support:
        _tune_finder(arguments)
        return
    with report_file(arguments, MARK) as page:
        run, (examples, labels) = run_of(arguments), examples_of(arguments)
        pile = list(items_of(places(arguments, arguments.unlabelled)))
        origin, decoding = _origin(arguments), decoding_of(arguments)
        examples = with_marks(examples, boxes_of(arguments), decoding, arguments.look)
        model, support, budget = run_tune(
            run, examples, labels, pile, decoding, origin, arguments.look
        )
        prose = sys.stderr if arguments.json else sys.stdout
        if text := describe(model, support, examples):
            print(text, file=sys.stderr)
        untrained = "Beside a normal class there is nothing to train: this is what predict gives."
        is_trained = support.normal is None
        print(
            format_leaderboard(model.history) if is_trained else untrained, end="\n\n", file=prose
        )
        show_estimate(Predictor(Answerer(model, support)), examples, arguments, page)
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.", file=prose)


def _tune_finder(arguments: Namespace) -> None:
    if not arguments.boxes:
        raise HandfulError("Name the labelled examples or, to tune a finder, pass --boxes.")
    for flag in ("unlabelled", "json", "report"):
        if getattr(arguments, flag):
            raise HandfulError(f"--{flag} needs labelled examples. --boxes alone tunes a finder.")
    frames = read_boxes(boxes_of(arguments), (), decoding := decoding_of(arguments))
    detector, budget = run_tune_finder(run_of(arguments), frames, decoding, _origin(arguments))
    for warning in warnings_of(detector):
        print(warning, file=sys.stderr, flush=True)
    print(format_finds(detector, []))
    spent = f"{budget.elapsed:.1f} of {budget.total:g} s"
    print(f"\nSaved the finder to {arguments.out} after {spent}.")


def _origin(arguments: Namespace) -> MetaModel | None:
    return open_model(arguments.model, None, None, allowed(arguments)) if arguments.model else None
