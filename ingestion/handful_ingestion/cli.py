"""The ingestion program's command line."""

import argparse
import logging
import sys
import time
from dataclasses import replace
from pathlib import Path

from handful_data.errors import InputError
from handful_data.terminal import printable_streams
from . import options
from .driver.ingest import DEFAULT_TIME_LIMIT, Ingestion, ingest, train_only
from .driver.meta_test import SECONDS_A_TASK
from .editions.protocols import PROTOCOLS, Protocol
from .errors import SubmissionError


@printable_streams()
def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(
        description="Meta-train a submission and run its test tasks.", allow_abbrev=False
    )
    parser.add_argument("--data", "--meta_train_dir", type=Path, nargs="+", help="folders or zips")
    parser.add_argument(
        "--submission", "--code_dir", "--submission_dir", type=Path, required=True, metavar="DIR"
    )
    parser.add_argument("--out", type=Path, help="the folder for the model and the predictions")
    parser.add_argument("--time-limit", type=options.seconds, help="seconds (default: 7200)")
    options.add_ingestion(options.add_shared(parser))
    arguments = parser.parse_args(namespace=argparse.Namespace(started=started))
    if not (arguments.data or arguments.input_data_dir):
        parser.error("give --data, --meta_train_dir or --input_data_dir")
    logging.basicConfig(format="%(message)s", level=logging.INFO if arguments.verbose else None)
    try:
        if arguments.out is not None:
            ingest(job_from(arguments, arguments.out), arguments.model_dir)
        elif _protocol_from(arguments).uses_tensorflow:
            train_only(job_from(arguments, arguments.model_dir or Path("model_dir")))
        else:
            out = arguments.output_dir_ingestion or Path("ingestion_output")
            ingest(replace(job_from(arguments, out), write_labels=False))
    except (InputError, SubmissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0


def _protocol_from(arguments: argparse.Namespace) -> Protocol:
    protocol = PROTOCOLS[arguments.protocol or ("2022" if arguments.input_data_dir else "2020")]
    return replace(protocol, side=arguments.image_size or protocol.side)


def episodes_and_seed(arguments: argparse.Namespace, protocol: Protocol) -> tuple[int, int]:
    seed = protocol.seed if arguments.seed is None else arguments.seed
    return arguments.episodes or protocol.episodes, seed


def job_from(arguments: argparse.Namespace, out: Path) -> Ingestion:
    protocol = _protocol_from(arguments)
    return Ingestion(
        protocol,
        arguments.data or [arguments.input_data_dir],
        arguments.submission,
        out,
        arguments.started,
        arguments.time_limit or DEFAULT_TIME_LIMIT,
        *episodes_and_seed(arguments, protocol),
        arguments.max_time or SECONDS_A_TASK,
        announce=arguments.time_limit is not None,
    )
