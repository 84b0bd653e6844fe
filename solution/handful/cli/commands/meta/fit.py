"""`handful fit`: meta-trains on base classes and saves the model."""

import sys
from argparse import Namespace

from handful.cli.flags import decoding_of, places, run_of
from handful.cli.reporting import report_file
from handful.sorting.learning.jobs import run_fit
from handful.sorting.reports.leaderboard import MARK
from .leaderboard import show_training


def main(arguments: Namespace) -> None:
    data = places(arguments, arguments.data), decoding_of(arguments)
    with report_file(arguments, MARK) as page:
        model, budget = run_fit(run_of(arguments), *data)
        show_training(model.history, None, arguments.json, page)
    prose = sys.stderr if arguments.json else sys.stdout
    print(f"\nSaved {arguments.out} after {budget.elapsed:.1f} of {budget.total:g} s.", file=prose)
