"""What the benchmarks share: running the command, and printing a table."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path


def handful(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "handful", *map(str, arguments)]


def timed(command: Sequence[str]) -> tuple[float, str]:
    """Seconds from process start to exit, and standard output."""
    began = time.monotonic()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.monotonic() - began, output


def history_of(model: Path) -> dict:
    return json.loads((model / "training.json").read_text())


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
