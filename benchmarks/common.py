"""What the benchmarks share: their options, running the command, and printing a table."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

Figures = Iterator[tuple[str, float]]

os.environ["HANDFUL_CACHE"] = "off"  # Times are cold, unless a benchmark says otherwise.


@dataclass(frozen=True)
class Options:
    """The command line. Where one is None, each measure takes what the manual reports."""

    data: Path
    datasets: list[str] | None
    seeds: list[int] | None
    time_limit: float | None
    earlier: Path | None
    keep: Path

    def zip(self, dataset: str) -> Path:
        return self.data / f"{dataset}.zip"


def in_checkout(checkout: Path, *arguments: object) -> list[str]:
    paths = [str(checkout.resolve() / own) for own in ("solution", "ingestion", "scoring")]
    code = f"import sys; sys.path[:0] = {paths}; import handful.__main__"
    return [sys.executable, "-c", code, *map(str, arguments)]


def handful(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "handful", *map(str, arguments)]


def timed(command: Sequence[str]) -> tuple[float, str]:
    """Seconds from process start to exit, and standard output."""
    began = time.monotonic()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.monotonic() - began, output


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def tabulate(
    datasets: Sequence[str],
    measure: Callable[[str], Figures],
    title: str = "",
    verbose: bool = True,
) -> None:
    """A row for each name, with the mean of its figures on each dataset, and the mean of those."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for dataset in datasets:
        for name, figure in measure(dataset):
            found[name][dataset].append(figure)
            if verbose:
                print(f"{dataset}: {name}: {figure:.1f}", file=sys.stderr, flush=True)
    rows = []
    for name, own in found.items():
        means = {dataset: fmean(figures) for dataset, figures in own.items()}
        cells = (f"{means[dataset]:.1f}" if dataset in means else "-" for dataset in datasets)
        rows.append([name, *cells, f"{fmean(means.values()):.1f}"])
    print_table([title, *datasets, "mean"], rows)
