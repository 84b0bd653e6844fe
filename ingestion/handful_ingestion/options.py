"""Command-line options that the programs share. It imports little, so `--help` is quick."""

import argparse
import math
from pathlib import Path


def positive(text: str, what: str = "number") -> float:
    value = float(text)
    if not (math.isfinite(value) and value > 0):
        raise argparse.ArgumentTypeError(f"expected a positive {what}, not {text}")
    return value


def seconds(text: str) -> float:
    return positive(text, "number of seconds")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, not {text}")
    return int(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**32:
        raise argparse.ArgumentTypeError(f"expected 0 to {2**32 - 1}, not {text}")
    return int(text)


def boolean(text: str) -> bool:
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise argparse.ArgumentTypeError(f"expected true or false, not {text}")
    return text.lower() in ("true", "t", "1")


def add_switch(parser: argparse._ActionsContainer, name: str, default: bool | None = None) -> None:
    """A flag as absl spells it: `--name`, `--name=false` or `--noname`."""
    parser.add_argument(
        f"--{name}", type=boolean, nargs="?", const=True, default=default, metavar="BOOL"
    )
    parser.add_argument(f"--no{name}", dest=name, action="store_false", help=argparse.SUPPRESS)


def add_shared(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    """Add the options of all three programs. Returns the group of the organisers' flags."""
    parser.add_argument(
        "--protocol", choices=["2020", "2021", "2022"], help="default: 2020, or 2022 by its flags"
    )
    parser.add_argument(
        "--episodes",
        "--test_tasks_per_dataset",
        type=count,
        help="test tasks (default: 600; in 2022, 100 for each dataset)",
    )
    parser.add_argument("--seed", type=seed, help="default: 0; in 2022, 93")
    theirs = parser.add_argument_group("the organisers' flags (see docs/competitions.md)")
    theirs.add_argument("--input_data_dir", type=Path, metavar="DIR")
    theirs.add_argument("--debug_mode", nargs="?", const="1", metavar="N")
    theirs.add_argument(
        "--nodebug_mode", dest="debug_mode", action="store_const", const="0", help=argparse.SUPPRESS
    )
    add_switch(theirs, "verbose", True)
    add_switch(theirs, "overwrite_previous_results")
    return theirs


def add_ingestion(theirs: argparse._ArgumentGroup) -> None:
    """The organisers' flags of the programs that meta-train."""
    for name in ("model_dir", "output_dir_ingestion"):
        theirs.add_argument(f"--{name}", type=Path, metavar="DIR")
    theirs.add_argument("--image_size", type=count, metavar="PIXELS")
    theirs.add_argument("--max_time", type=seconds, metavar="SECONDS")


def add_scoring(theirs: argparse._ArgumentGroup) -> None:
    """The organisers' flags of the programs that score."""
    theirs.add_argument("--score_dir", "--output_dir_scoring", type=Path, metavar="DIR")
    add_switch(theirs, "private_information")
