"""This checkout's speed beside an earlier one's, in the same run. See docs/benchmarks.md.

python benchmarks/releases.py EARLIER_CHECKOUT DATASET [MODEL]
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from common import print_table, timed
from handful_data.datasets import read_dataset

_PACKAGES = ("solution", "ingestion", "scoring")


def command_in(checkout: Path, arguments: Sequence[object]) -> list[str]:
    paths = [str(checkout.resolve() / folder) for folder in _PACKAGES]
    code = f"import sys; sys.path[:0] = {paths}; import handful.__main__"
    return [sys.executable, "-c", code, *map(str, arguments)]


def compare(title: str, earlier: Path, arguments: Sequence[object], rounds: int) -> list[str]:
    """The two alternate, since a shared machine's speed drifts."""
    commands = [
        command_in(checkout, arguments) for checkout in (earlier, Path(__file__).parents[1])
    ]
    laps = [[timed(command)[0] for command in commands] for _ in range(rounds)]
    then, now = map(median, zip(*laps, strict=True))
    return [title, f"{then:.3g}", f"{now:.3g}", f"{now / then:.2f}"]


def write_images(dataset: Path, folder: Path, places: slice) -> Path:
    """Some images of each of five classes."""
    data = read_dataset(dataset)
    for number, files in enumerate(list(data.classes.values())[:5]):
        (folder / str(number)).mkdir(parents=True)
        for place, file in enumerate(files[places]):
            data.image(file).save(folder / str(number) / f"{place}.png")
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("earlier", type=Path, help="a checkout of the earlier release")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("model", type=Path, nargs="?", help="one that the earlier release fitted")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        few = write_images(options.dataset, Path(scratch, "few"), slice(2))
        pile = write_images(options.dataset, Path(scratch, "pile"), slice(2, 32))
        predict = "predict", "--support", few
        measures = [
            ("`handful --help`", ["--help"], 31),
            ("A first answer, from 10 examples", [*predict, pile / "0" / "0.png"], 5),
            ("A pile of 150, from 10 examples", [*predict, pile], 3),
        ]
        for mode in ("independent", "balanced") if options.model else ():
            tasks = "evaluate", options.dataset, "--model", options.model, "--mode", mode
            measures.append((f"600 one-shot tasks, `{mode}`", tasks, 1))
        rows = (compare(title, options.earlier, *how) for title, *how in measures)
        print_table(["Start to exit", "Earlier, s", "Now, s", "Ratio"], rows)
