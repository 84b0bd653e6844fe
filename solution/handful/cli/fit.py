"""`handful fit`: meta-trains on base classes and saves the model."""

from argparse import Namespace
from dataclasses import fields

from ..api.meta_learner import MetaLearner, fit
from ..reports.leaderboard import format_leaderboard
from .reading import decoding_of, places


def main(arguments: Namespace) -> None:
    options = training_options(arguments)
    data = places(arguments, arguments.data), decoding_of(arguments)
    model, budget = fit(options, *data, arguments.out, arguments.resume, arguments.started)
    print(format_leaderboard(model.history))
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.")


def training_options(arguments: Namespace) -> MetaLearner:
    given = {field.name for field in fields(MetaLearner)} & vars(arguments).keys()
    return MetaLearner(**{name: getattr(arguments, name) for name in given})
