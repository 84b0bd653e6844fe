"""What the feature cache saves, and the cost of a large cached pile. See docs/benchmarks.md.

python benchmarks/pile_speed.py DATA [--parts again large] [--cache DIR]
"""

import argparse
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
from PIL import Image

from budget import watch
from common import handful, print_table, timed
from handful.model.model import FeatureCache
from handful.sorting.features.embedding import embed
from handful.sorting.images.items import items_of
from handful.sorting.predictor.loading import open_model
from handful_data.datasets import read_dataset
from handful_data.files import read_file
from own_draws import read_classes

_DATASETS = "blood", "weeds", "xsdd_steel", "leaves", "plankton", "ucmerced", "birds"
_SIDE, _NOISE = 128, 0.3


def real_files(data: Path) -> Iterator[tuple[str, bytes]]:
    for name in _DATASETS:
        dataset = read_dataset(data / f"{name}.zip")
        for label in read_classes(data / f"{name}.zip"):
            yield from ((label, read_file(dataset.files, f)) for f in dataset.classes[label])


def lay_out(data: Path, here: Path, count: int) -> None:
    """`pile/` has them all, and `few/` five of each of its first eleven classes."""
    (here / "pile").mkdir()
    for number, (label, content) in enumerate(itertools.islice(real_files(data), count)):
        (here / "pile" / f"{number}.jpg").write_bytes(content)
        if (folder := here / "few" / label).exists() or len(list(here.glob("few/*"))) < 11:
            folder.mkdir(parents=True, exist_ok=True)
            if len(os.listdir(folder)) < 5:
                (folder / f"{number}.jpg").write_bytes(content)


def again(here: Path) -> None:
    command = handful("predict", "--support", here / "few", here / "pile")
    first = timed(command)[0]
    one, other, *_ = sorted((here / "few").iterdir())
    moved = min(one.iterdir())
    moved.rename(other / moved.name)
    second = timed(command)[0]
    row = len(os.listdir(here / "pile")), f"{first:.1f}", f"{second:.1f}", f"{first / second:.0f}"
    print_table(["Images", "First, s", "After a label changes, s", "Times as fast"], [row])


def fill_cache(here: Path, count: int) -> None:
    """Embedding so many takes hours, so noise images get real features with noise added."""
    model, random = open_model(None, None, None, ()), np.random.default_rng(0)
    chunks = list(itertools.islice(embed(model, model.members, items_of(here / "few"), _SIDE), 16))
    real = {name: np.concatenate([c.features[name] for c in chunks]) for name in model.members}
    for number in range(count):
        (folder := here / "large" / str(10 * number // count)).mkdir(parents=True, exist_ok=True)
        small = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8))
        small.resize((_SIDE, _SIDE)).save(folder / f"{number}.jpg")

    def made_up(cache: FeatureCache, images: np.ndarray, _shared: object) -> np.ndarray:
        own = real[cache._name]
        rows = own[images[:, 0, 0, 0] % len(own)]
        return rows + _NOISE * own.std(axis=0) * random.standard_normal(rows.shape, np.float32)

    with mock.patch.object(FeatureCache, "_compute", made_up):
        for _ in embed(model, model.members, items_of(here / "large"), _SIDE):
            pass


def large(here: Path, count: int) -> None:
    os.environ["HANDFUL_CACHE"] = str(here / "made-up")
    fill_cache(here, count)
    rows = []
    for title, command in (("`suggest`", ["suggest"]), ("`joint`", ["predict", "--mode=joint"])):
        flags = "--support", here / "few", "--out", here / f"{command[0]}.csv"
        (tenth, _), (whole, peak) = (
            watch(handful(*command, pile, *flags))
            for pile in (here / "large" / "0", here / "large")
        )
        rows.append([title, *(f"{x:.1f}" for x in (tenth, whole, whole / tenth, peak / 1e9))])
    print_table(["", f"{count // 10:,} images, s", f"{count:,}, s", "Ratio", "Peak GB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="a folder of zips")
    parser.add_argument(
        "--parts", nargs="+", choices=["again", "large"], default=["again", "large"]
    )
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--cached", type=int, default=100_000)
    parser.add_argument("--cache", type=Path, help="an empty folder, to keep the real features")
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        lay_out(options.data, here := Path(name), options.images)
        os.environ["HANDFUL_CACHE"] = str(options.cache or here / "cache")
        if "again" in options.parts:
            again(here)
        if "large" in options.parts:
            large(here, options.cached)
