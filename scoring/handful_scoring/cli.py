"""The scoring program's command line."""

import argparse
import sys
from pathlib import Path

from .results import ScoringError, read_results
from .score import score


def main() -> int:
    parser = argparse.ArgumentParser(description="Score the predictions of an ingestion run.")
    parser.add_argument("--results", type=Path, required=True, help="ingestion's --out")
    parser.add_argument("--out", type=Path, required=True, help="folder for scores and report")
    arguments = parser.parse_args()
    try:
        accuracy = score(read_results(arguments.results), arguments.out)
    except ScoringError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    print(f"Accuracy {accuracy.mean:.4f} ± {accuracy.ci95:.4f} over {accuracy.count} tasks")
    return 0
