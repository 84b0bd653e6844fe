"""The run that a command's flags describe."""

from argparse import Namespace
from dataclasses import fields

from handful.sorting.learning.options import Options, Run


def run_of(arguments: Namespace) -> Run:
    given = vars(arguments)
    options = Options(**{own.name: given[own.name] for own in fields(Options) if own.name in given})
    return Run(options, given.get("out"), given.get("resume", False), arguments.started)
