"""`handful tune`: fine-tunes on a user's own examples, and saves the predictor."""

import sys
from argparse import Namespace

from ..api.loading import open_model
from ..api.predictor import Predictor
from ..api.tuning import run_tuning
from ..inputs.images import pictures
from ..reports.evaluation_page import MARK
from ..reports.leaderboard import format_leaderboard
from .estimates import show_estimate
from .fit import training_options
from .predictors import allowed
from .reading import decoding_of, examples_of, places
from .report_file import report_file


def main(arguments: Namespace) -> None:
    with report_file(arguments, MARK) as page:
        options, (examples, labels) = training_options(arguments), examples_of(arguments)
        pile = list(pictures(places(arguments, arguments.unlabelled)))
        origin = arguments.model and open_model(arguments.model, None, None, allowed(arguments))
        how = origin, arguments.out, arguments.resume, arguments.started
        model, support, budget = run_tuning(
            options, examples, labels, pile, decoding_of(arguments), *how
        )
        prose = sys.stderr if arguments.json else sys.stdout
        print(f"{format_leaderboard(model.history)}\n", file=prose)
        show_estimate(Predictor(model, support, "independent"), examples, arguments, page)
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.", file=prose)
