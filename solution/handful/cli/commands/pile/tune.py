"""`handful tune`: fine-tunes on a user's own examples, and saves the predictor."""

import sys
from argparse import Namespace

from handful.api.predictor import Predictor
from handful.cli.flags import decoding_of, examples_of, places, run_of
from handful.cli.predictors import allowed
from handful.cli.reporting import report_file, show_estimate
from handful.sorting.images.items import items_of
from handful.sorting.learning.jobs import run_tune
from handful.sorting.predictor.answers import Answerer
from handful.sorting.predictor.loading import open_model
from handful.sorting.predictor.looking import describe
from handful.sorting.reports.evaluation_page import MARK
from handful.sorting.reports.leaderboard import format_leaderboard


def main(arguments: Namespace) -> None:
    with report_file(arguments, MARK) as page:
        run, (examples, labels) = run_of(arguments), examples_of(arguments)
        pile = list(items_of(places(arguments, arguments.unlabelled)))
        origin = arguments.model and open_model(arguments.model, None, None, allowed(arguments))
        decoding = decoding_of(arguments)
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
