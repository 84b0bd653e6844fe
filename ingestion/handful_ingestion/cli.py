"""The ingestion program's command line."""

import argparse
import logging
import sys
import time
from pathlib import Path

from . import options
from .errors import InputError, SubmissionError
from .ingest import DEFAULT_EPISODES, DEFAULT_TIME_LIMIT, Ingestion, ingest


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description="Meta-train a submission and run its test tasks.")
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="dataset folder or zip")
    parser.add_argument("--submission", type=Path, required=True, help="folder with model.py")
    parser.add_argument("--out", type=Path, required=True, help="folder for the results")
    parser.add_argument("--time-limit", type=options.seconds, default=DEFAULT_TIME_LIMIT)
    parser.add_argument("--episodes", type=options.count, default=DEFAULT_EPISODES)
    parser.add_argument("--seed", type=options.seed, default=0)
    job = Ingestion(**vars(parser.parse_args()))
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    try:
        ingest(job, started)
    except (InputError, SubmissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    return 0
