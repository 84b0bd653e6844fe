"""How many of a dataset's true boxes `predict --regions` names rightly, from five a class.

python benchmarks/regions.py DATA/smears.zip [--seeds 0 1 2] [--shots 5] [--frames 30]
"""

import argparse
import os
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

import handful
from common import Figures, tabulate
from handful.sorting.boxes.box import Boxed
from handful.sorting.boxes.reading import read_boxes


def measure(frames: list[Boxed], seed: int, shots: int, scored: int) -> Figures:
    """The examples come from frames that are not scored."""
    order = [frames[place] for place in np.random.default_rng(seed).permutation(len(frames))]
    by_class, marks = defaultdict(list), defaultdict(list)
    for frame in order[scored:]:
        for box in frame.boxes:
            by_class[box.label].append((frame.item, box))
    for own in by_class.values():
        for place in np.random.default_rng(seed).permutation(len(own))[:shots]:
            marks[own[place][0]].append(own[place][1])
    truth = {frame.item: frame.boxes for frame in order[:scored]}
    labels = np.array([box.label for boxes in truth.values() for box in boxes])
    yield "Boxes", len(labels)
    for mode in ("auto", "independent"):
        found = handful.load().fit(handful.crops(marks), mode=mode).predict_regions(truth)
        right = labels == [box.label for item in truth for box in found[item.name]]
        yield f"`{mode}`: % right", 100 * right.mean()
        yield f"`{mode}`: mean recall", 100 * fmean(right[labels == c].mean() for c in set(labels))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--frames", type=int, default=30, help="how many are scored")
    parser.add_argument("--cache", help="default: one that lasts for this run")
    options = parser.parse_args()
    frames = read_boxes(options.data)
    with TemporaryDirectory() as folder:
        os.environ["HANDFUL_CACHE"] = options.cache or folder
        seeds = {f"seed {seed}": seed for seed in options.seeds}
        tabulate(
            list(seeds), lambda own: measure(frames, seeds[own], options.shots, options.frames)
        )
