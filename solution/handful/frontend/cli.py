"""The `handful` command. Heavy modules are imported by the command that needs them."""

import argparse
import importlib
import logging
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from handful_ingestion import options
from handful_ingestion.errors import InputError, SubmissionError

from .. import __version__
from ..errors import HandfulError, TrainingError

_MODES = ("independent", "joint", "balanced")


def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    arguments = _parser().parse_args(argv, argparse.Namespace(started=started))
    logging.basicConfig(format="%(message)s")
    if getattr(arguments, "verbose", True):
        for package in ("handful", "handful_ingestion"):
            logging.getLogger(package).setLevel(logging.INFO)
    try:
        importlib.import_module(f".{arguments.command}", __package__).main(arguments)
    except (HandfulError, InputError, SubmissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, TrainingError | SubmissionError) else 2
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    return 0


def _span(text: str) -> tuple[int, int]:
    low, dash, high = text.partition("-")
    try:
        bounds = int(low), int(high if dash else low)
    except ValueError:
        bounds = 0, 0
    if not 1 <= bounds[0] <= bounds[1]:
        raise argparse.ArgumentTypeError(f"expected a count or a range such as 2-20, not {text}")
    return bounds


def _ways(text: str) -> tuple[int, int]:
    if _span(text)[0] < 2:
        raise argparse.ArgumentTypeError("a task has at least 2 ways")
    return _span(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="handful", description="Recognise new image classes from a handful of examples."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    run = command("run", "Meta-train a submission and score it, as a competition does.")
    run.add_argument(
        "--data",
        "--meta_dataset_dir",
        type=Path,
        nargs="+",
        help="folders or zips (default: built in)",
    )
    run.add_argument(
        "--submission",
        "--code_dir",
        "--submission_dir",
        type=Path,
        metavar="DIR",
        help="a folder with model.py (default: Handful)",
    )
    run.add_argument("--out", type=Path, help="default: runs/latest")
    _add_training(run)
    theirs = options.add_shared(run)
    options.add_ingestion(theirs)
    options.add_scoring(theirs)
    options.add_switch(theirs, "open_browser")
    theirs.add_argument("--gin_config_path", metavar="FILE")

    fit = command("fit", "Meta-train on base classes and save the model.")
    fit.add_argument("data", type=Path, nargs="+", help="dataset folders or zips")
    fit.add_argument("--out", type=Path, required=True, help="the model's folder")
    fit.add_argument("--backend", choices=["local", "inline"], default="local")
    fit.add_argument("--resume", action="store_true", help="go on with the run in --out")
    fit.add_argument(
        "--max-steps", type=options.count, help="episodes a learner, for runs that repeat exactly"
    )
    fit.add_argument(
        "--latency-limit",
        type=options.positive,
        metavar="MS",
        help="the most that the model may take to embed an image, on one core or GPU",
    )
    _add_training(fit)
    _add_seed(fit)

    evaluate = command("evaluate", "Score a model on episodes from test classes.")
    evaluate.add_argument("data", type=Path, nargs="+", help="dataset folders or zips")
    evaluate.add_argument("--model", type=Path, required=True, help="the model's folder")
    evaluate.add_argument("--ways", type=_ways, default=(5, 5), help="5, or a range such as 2-20")
    evaluate.add_argument("--shots", type=_span, default=(1, 1), help="1, or a range such as 1-20")
    evaluate.add_argument("--queries", type=options.count, default=19, help="a class (default: 19)")
    evaluate.add_argument(
        "--allow", action="append", default=[], metavar="MODULE:CLASS", help="trust this learner"
    )
    evaluate.add_argument("--json", action="store_true", help="print the scores as JSON")
    _add_mode(evaluate, "independent")
    evaluate.add_argument("--episodes", type=options.count, default=600, help="default: 600")
    _add_seed(evaluate)

    leaderboard = command("leaderboard", "Show a model's candidates, and why the winner won.")
    leaderboard.add_argument("model", type=Path, help="the model's folder")
    _add_mode(leaderboard, None)

    bundle = command("bundle", "Zip the submission, or a program that hosts a competition.")
    bundle.add_argument(
        "part", nargs="?", choices=["submission", "ingestion", "scoring"], default="submission"
    )
    bundle.add_argument("--out", type=Path, help="the zip (default: <part>.zip)")
    bundle.add_argument("--weights", action="store_true", help="include the pretrained weights")
    bundle.add_argument("--protocol", choices=["2020", "2021", "2022"], default="2020")
    bundle.add_argument("--platform", choices=["codalab", "codabench"], default="codalab")
    _add_training(bundle)
    return parser


def _add_training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--time-limit", type=options.seconds, help="seconds, up to the saved model")
    plans = parser.add_mutually_exclusive_group()
    plans.add_argument(
        "--preset", help="default, fast, best, scratch, demo, metadelta or metadelta++"
    )
    plans.add_argument("--config", type=Path, help="a hyperparameter file")


def _add_seed(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=options.seed, default=0, help="default: 0")


def _add_mode(parser: argparse.ArgumentParser, default: str | None) -> None:
    parser.add_argument("--mode", choices=_MODES, default=default, help="how queries are judged")
