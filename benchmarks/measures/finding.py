"""Finding things.

Blood cells are found and counted after five marked frames.
"""

import random
import sys
from collections import defaultdict
from unittest import mock

import numpy as np

import handful
from common import Options, print_table
from handful.methods.patches.peaks import hits
from handful.sorting.boxes.box import Boxed
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.finding.detector import Detector
from handful.sorting.finding.fitting import fit_detector, lens_for
from handful.sorting.finding.looking import Lens
from handful_data.images.rasters import Decoding

_MARKED = 5
PARTS = "boxes", "points", "tuned", "peer", "half"


def scores(finds: list[Boxed], marked: list[Boxed], frames: list[Boxed]) -> dict[str, float]:
    """A find is right if its centre lies in a box of its class that no surer find has taken."""
    result = defaultdict(list)
    for label in sorted({box.label for own in frames for box in own.boxes}):
        ours, theirs, given = (
            [[box for box in own.boxes if box.label == label] for own in some]
            for some in (finds, frames, marked)
        )
        right = sum(map(_right, ours, theirs))
        found, true = (np.array(list(map(len, own))) for own in (ours, theirs))
        result[f"F1, {label}"].append(f1 := 200 * right / (found.sum() + true.sum()))
        result["Mean F1"].append(f1)
        result["Error of a count"].append(np.abs(found - true).mean())
        result["Error of a constant"].append(np.abs(np.mean(list(map(len, given))) - true).mean())
    return {
        title: float(np.mean(result[title])) for title in sorted(result, key=lambda x: x[0] != "F")
    }


def _right(finds: list[handful.Box], boxes: list[handful.Box]) -> int:
    centres = (np.reshape([box.centre for box in own], (-1, 2)) for own in (finds, boxes))
    return int(hits(*centres, np.reshape([(x.width, x.height) for x in boxes], (-1, 2))).sum())


def as_points(frame: Boxed) -> Boxed:
    return frame._replace(boxes=[handful.Box(*box.centre, label=box.label) for box in frame.boxes])


def remembering(look):
    """Each frame is embedded once at each scale, however many draws use it."""
    grids = {}

    def remembered(lens, items):
        for item in items:
            if (key := (item.name, lens.cell)) not in grids:
                grids[key] = next(look(lens, [item]))
            yield grids[key]

    return remembered


def at_once(marked: list[Boxed]) -> Detector:
    return fit_detector(lens_for(handful.load()._model, marked, Decoding()), marked).detector


def finds_by(part: str, marked: list[Boxed], frames: list[Boxed], seconds: float) -> list[Boxed]:
    if part == "peer":
        from peers.detr import detr_finds  # Only it needs transformers.

        return detr_finds(marked, frames, seconds)
    if part == "tuned":
        boxes = {own.item: own.boxes for own in marked}
        detector = handful.tune_finder(boxes, time_limit=seconds, verbose=False)._detector
    else:
        detector = at_once(list(map(as_points, marked)) if part == "points" else marked)
    return [own for own, _ in detector.find(own.item for own in frames)]


@mock.patch.object(Lens, "look", remembering(Lens.look))
def print_tables(options: Options, parts: list[str]) -> None:
    everything, table = read_boxes(options.zip("smears")), {}
    for part in parts:
        rows = []
        for seed in options.seeds or range(3):
            count = len(everything) // 2 if part == "half" else _MARKED
            few = random.Random(seed).sample(everything, count)
            rest = [own for own in everything if own not in few]
            rows.append(scores(finds_by(part, few, rest, options.time_limit or 60), few, rest))
            print(part, seed, f"{rows[-1]['Mean F1']:.1f}", file=sys.stderr, flush=True)
        table[part] = {key: np.mean([row[key] for row in rows]) for key in rows[0]}
    cells = ([title, *(f"{x:.2f}" for x in row.values())] for title, row in table.items())
    print_table(["", *table[parts[0]]], cells)
