"""Whether `handful fit` keeps its time limit, and what memory and waiting it costs.

python benchmarks/budget.py DATASET --limits 30 60 300 [--busy] [--copies 10] [--kill]
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from common import handful, history_of, one_shot_score, print_table
from handful_data.datasets import read_dataset


def multiplied(dataset: Path, copies: int, out: Path) -> Path:
    """Every image several times over, each turned by another degree so that none repeats."""
    source = read_dataset(dataset)
    for name, files in source.classes.items():
        (out / name).mkdir(parents=True)
        for number, image in enumerate(map(source.image, files)):
            for copy in range(copies):
                image.rotate(copy).save(out / name / f"{number}-{copy}.jpg")
    (out / "splits.json").write_text(json.dumps(source.declared_splits))
    return out


def watch(
    command: list[str], kill_after: float = float("inf"), statuses: tuple[int, ...] = (0,)
) -> tuple[float, int]:
    """Seconds from start to exit, and the peak resident bytes of all its processes together."""
    began, peak = time.monotonic(), 0
    with psutil.Popen(command, stdout=sys.stderr) as process:
        while process.poll() is None and time.monotonic() - began < kill_after:
            with suppress(psutil.NoSuchProcess):
                family = process, *process.children(recursive=True)
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
        if process.poll() is None:
            process.kill()
        elif process.returncode not in statuses:
            raise SystemExit("The command failed.")
    return time.monotonic() - began, peak


def measure(data: Path, limit: float, model: Path, options: argparse.Namespace) -> list[str]:
    command = handful("fit", data, "--out", model, "--time-limit", limit)
    parts = (
        [watch(command, limit / 2), watch([*command, "--resume"])]
        if options.kill
        else [watch(command)]
    )
    learners = history_of(model)["learners"]
    waited, worked = (sum(one[key] for one in learners) for key in ("waited", "seconds"))
    return [
        f"{limit:g}",
        " + ".join(f"{seconds:.1f}" for seconds, _ in parts),
        f"{max(peak for _, peak in parts) / 1e9:.1f}",
        f"{waited / (waited + worked):.1%}",
        one_shot_score(data, model) if options.score else "-",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path, help="one with a splits.json")
    parser.add_argument("--limits", type=float, nargs="+", default=[30, 60, 300])
    parser.add_argument("--busy", action="store_true", help="keep one core busy meanwhile")
    parser.add_argument("--copies", type=int, default=1, help="multiply the images")
    parser.add_argument("--kill", action="store_true", help="kill at half time, then resume")
    parser.add_argument("--score", action="store_true", help="one-shot, on the test classes")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch, data = Path(stack.enter_context(TemporaryDirectory())), options.dataset
        if options.copies > 1:
            data = multiplied(data, options.copies, scratch / "data")
        if options.busy:
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        print_table(
            ["Limit, s", "Start to exit, s", "Peak GB", "Waiting for data", "One-shot accuracy"],
            (measure(data, limit, scratch / f"{limit:g}", options) for limit in options.limits),
        )


if __name__ == "__main__":
    main()
