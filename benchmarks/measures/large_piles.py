"""Large piles.

On one machine: by default, with a cascade, and by a student.
"""

import csv
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from common import Options, handful, print_table, timed
from handful_data.datasets import read_dataset
from handful_data.files import read_file

PARTS = "cascade", "student"
_SHOTS = 5


def lay_out(path: Path, here: Path, seed: int, most: int | None = None) -> dict[str, str]:
    """`few/` and `pile/`, whose files' names say nothing. Returns the class of each of those."""
    dataset, random, rest = read_dataset(path), np.random.default_rng(seed), []
    for label, files in sorted(dataset.classes.items()):
        (here / "few" / label).mkdir(parents=True)
        order = random.permutation(sorted(files)).tolist()
        for name in order[:_SHOTS]:
            (here / "few" / label / Path(name).name).write_bytes(read_file(dataset.files, name))
        rest += ((name, label) for name in order[_SHOTS:])
    (here / "pile").mkdir()
    truth = {}
    for number, place in enumerate(random.permutation(len(rest))[:most]):
        name, truth[f"{number}.jpg"] = rest[place]
        (here / "pile" / f"{number}.jpg").write_bytes(read_file(dataset.files, name))
    return truth


def rows_in(table: Path) -> list[tuple[str, str]]:
    with table.open(encoding="utf-8-sig") as file:
        return [(Path(row["path"]).name, row["label"]) for row in csv.DictReader(file)]


def measure(options: Options, parts: list[str], here: Path) -> None:
    seed = (options.seeds or [0])[0]
    truth = np.array(list(lay_out(options.zip("plankton_pile"), here, seed).values()))
    out, few, pile = here / "answers.csv", ("--support", here / "few"), here / "pile"
    predict, runs = ("predict", pile, "--out", out), {}

    def run(title: str, command: list[str]) -> None:
        out.unlink(missing_ok=True)
        runs[title] = timed(command)[0], np.array([label for _, label in rows_in(out)])
        print(f"{title}: {runs[title][0]:.1f} s", file=sys.stderr)

    run("By default", handful(*predict, *few))
    if "cascade" in parts:
        run("With a cascade", handful(*predict, *few, "--cascade"))
    if "student" in parts:
        teacher, student, onnx = here / "teacher", here / "student", here / "student.onnx"
        timed(handful("predict", *few, "--save", teacher))
        limit = "--time-limit", options.time_limit or 300
        print(timed(handful("distil", teacher, pile, "--out", student, *limit))[1])
        run("The student alone", handful(*predict, "--predictor", student))
        timed(handful("export", "--predictor", student, "--out", onnx))
        print(f"Its ONNX file has {onnx.stat().st_size / 1e6:.1f} MB.")

    usual = runs["By default"]

    def row(title: str, seconds: float, labels: np.ndarray) -> list[str]:
        gains = 1.0 * (labels == truth) - (usual[1] == truth)
        worst = min(gains[truth == label].mean() for label in set(truth))
        shares = (labels == truth).mean(), (labels == usual[1]).mean(), worst
        speeds = f"{seconds:.0f}", f"{usual[0] / seconds:.2f}"
        return [title, *speeds, *(f"{100 * share:.1f}" for share in shares)]

    speeds = "Start to exit, s", "Times as fast"
    scores = "Accuracy", "Agrees with the default", "Worst change of a class's recall"
    print_table(["", *speeds, *scores], (row(title, *own) for title, own in runs.items()))


def print_tables(options: Options, parts: list[str]) -> None:
    with TemporaryDirectory() as scratch:
        measure(options, parts, Path(scratch))
