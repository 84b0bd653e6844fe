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


def events_of(folder: Path, kind: str) -> list[dict]:
    """Of a live run or a saved model."""
    log = folder / "events.jsonl"
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def one_shot_score(dataset: Path, model: Path) -> str:
    found = json.loads(timed(handful("evaluate", dataset, "--model", model, "--json"))[1])
    return f"{100 * found['accuracy']:.1f} ± {100 * found['ci95']:.1f}"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
