"""What the benchmarks share: running the command, and printing a table."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

Figures = Iterator[tuple[str, float]]

os.environ["HANDFUL_CACHE"] = "off"  # Times are cold, unless a benchmark says otherwise.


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


def tabulate(
    datasets: Sequence[str], measure: Callable[[str], Figures], verbose: bool = True
) -> None:
    """A row for each title, with the mean of its figures on each dataset, and the mean of those."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for dataset in datasets:
        for title, figure in measure(dataset):
            found[title][dataset].append(figure)
            if verbose:
                print(f"{dataset}: {title}: {figure:.1f}", file=sys.stderr, flush=True)
    rows = []
    for title, own in found.items():
        means = {dataset: fmean(figures) for dataset, figures in own.items()}
        cells = (f"{means[dataset]:.1f}" if dataset in means else "-" for dataset in datasets)
        rows.append([title, *cells, f"{fmean(means.values()):.1f}"])
    print_table(["", *datasets, "mean"], rows)
