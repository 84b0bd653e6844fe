"""`handful fit`: meta-trains on base classes and saves the model."""

import sys
from argparse import Namespace
from dataclasses import fields

from ..api.meta_learner import MetaLearner, fit
from ..reports.leaderboard import MARK
from .leaderboard import show_training
from .reading import decoding_of, places
from .report_file import report_file


def main(arguments: Namespace) -> None:
    options = training_options(arguments)
    data = places(arguments, arguments.data), decoding_of(arguments)
    with report_file(arguments, MARK) as page:
        model, budget = fit(options, *data, arguments.out, arguments.resume, arguments.started)
        show_training(model.history, None, arguments.json, page)
    prose = sys.stderr if arguments.json else sys.stdout
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.", file=prose)


def training_options(arguments: Namespace) -> MetaLearner:
    given = {field.name for field in fields(MetaLearner)} & vars(arguments).keys()
    return MetaLearner(**{name: getattr(arguments, name) for name in given})
