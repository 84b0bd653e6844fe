"""The scoring program's command line."""

import argparse
import logging
import sys
from pathlib import Path

from handful_data.errors import InputError
from handful_data.terminal import printable_streams
from handful_ingestion import options
from handful_ingestion.cli import episodes_and_seed
from handful_ingestion.driver.model_folder import read_model_record
from handful_ingestion.editions.protocols import PROTOCOLS
from handful_ingestion.errors import SubmissionError
from .platforms import results_of_saved_model, results_without_labels, wait_for_ingestion
from .results import Results, ScoringError, read_results
from .score import Disclosure, retire_scores, score


@printable_streams()
def main() -> int:
    parser = argparse.ArgumentParser(description="Score a submission.", allow_abbrev=False)
    parser.add_argument("--results", "--results_dir", type=Path, help="ingestion's output")
    parser.add_argument("--out", type=Path, help="the folder for the scores and the report")
    theirs = options.add_shared(parser)
    options.add_scoring(theirs)
    for name in ("meta_test_dir", "saved_model_dir"):
        theirs.add_argument(f"--{name}", type=Path, metavar="DIR")
    theirs.add_argument("--evaltype", choices=["test", "train", "val"], default="test")
    theirs.add_argument("--query_size_per_class", type=options.count, metavar="N")
    theirs.add_argument("--ingestion_time_budget", type=options.seconds, metavar="SECONDS")
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO if arguments.verbose else None)
    try:
        out = arguments.out or arguments.score_dir or Path("scoring_output")
        retire_scores(out)
        print(score(_results(arguments), out, disclosure_from(arguments)))
    except (ScoringError, InputError, SubmissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, SubmissionError) else 2
    return 0


def disclosure_from(arguments: argparse.Namespace) -> Disclosure:
    """With the organisers' flags, dataset names are private unless asked for."""
    names = arguments.private_information
    return Disclosure(
        dataset_names=arguments.input_data_dir is None if names is None else names,
        all_metrics=arguments.debug_mode != "0",
    )


def _results(arguments: argparse.Namespace) -> Results:
    if arguments.input_data_dir is not None:
        folder = arguments.results or Path("ingestion_output")
        draw = episodes_and_seed(arguments, PROTOCOLS["2022"])
        return results_without_labels(folder, arguments.input_data_dir, *draw)
    if arguments.results is not None:
        return read_results(arguments.results)
    model_dir = arguments.saved_model_dir or Path("model_dir")
    wait_for_ingestion(model_dir, arguments.ingestion_time_budget or 0)
    later_flags = arguments.ingestion_time_budget or arguments.query_size_per_class
    later = later_flags or read_model_record(model_dir).get("protocol") == "2021"
    protocol = PROTOCOLS[arguments.protocol or ("2021" if later else "2020")]
    if not protocol.uses_tensorflow:
        raise InputError("Scoring under 2022 needs --input_data_dir or --results.")
    data, reference = arguments.meta_test_dir, model_dir / ".." / "ref"
    if data is None or (not data.exists() and reference.exists()):
        data = reference
    return results_of_saved_model(
        model_dir,
        data,
        protocol.with_queries(arguments.query_size_per_class or 19),
        *episodes_and_seed(arguments, protocol),
        split={"val": "valid"}.get(arguments.evaltype, arguments.evaltype),
    )
