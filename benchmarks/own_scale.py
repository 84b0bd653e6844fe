"""Whether `handful tune` keeps its time limit on many classes and a large pile, and its memory.

python benchmarks/own_scale.py DATASET [--classes 100] [--pile 20000] [--time-limit 120]
"""

import argparse
import itertools
from pathlib import Path
from tempfile import TemporaryDirectory

from budget import watch
from common import handful, print_table
from handful_data.datasets import read_dataset

_SHOTS = 5


def lay_out(path: Path, folder: Path, classes: int, pile: int) -> None:
    """The pile's images are turned by another degree on each lap, so that none repeats."""
    dataset, others = read_dataset(path), []
    for label, files in enumerate(list(dataset.classes.values())[:classes]):
        (folder / "few" / str(label)).mkdir(parents=True)
        for number, file in enumerate(files[:_SHOTS]):
            dataset.image(file).save(folder / "few" / str(label) / f"{number}.jpg", quality=95)
        others += map(dataset.image, files[_SHOTS:])
    (folder / "pile").mkdir()
    turned = (image.rotate(lap) for lap in itertools.count() for image in others)
    for number, image in enumerate(itertools.islice(turned, pile)):
        image.save(folder / "pile" / f"{number}.jpg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--classes", type=int, default=100)
    parser.add_argument("--pile", type=int, default=20_000)
    parser.add_argument("--time-limit", type=float, default=120, help="360 without native bf16")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        lay_out(options.dataset, here := Path(name), options.classes, options.pile)
        flags = "--unlabelled", here / "pile", "--time-limit", options.time_limit
        seconds, peak = watch(handful("tune", here / "few", "--out", here / "out", *flags))
    row = f"{options.time_limit:g}", f"{seconds:.1f}", f"{peak / 1e9:.1f}"
    print_table(["Limit, s", "Start to exit, s", "Peak GB"], [row])
