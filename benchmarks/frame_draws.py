"""Draws of whole frames, in which no image of the pile shares a part or a burst with an example."""

import random
from collections import defaultdict
from functools import cache
from pathlib import Path

from handful.sorting.images.items import Item
from handful.sorting.images.labels import labelled
from own_draws import Draw

FRAMES = "cracks", "tiles", "wildlife"
NORMAL = "good", "empty"


def draw_frames(path: Path, seed: int, shots: int = 5, good_only: bool = False) -> Draw:
    """An example from each of `shots` groups of a class."""
    frames = _frames(path)
    groups: dict[str, dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item, label in frames:
        groups[label][item.group].append(item)
    chance = random.Random(seed)
    few = [
        (chance.choice(groups[label][group]), label)
        for label in sorted(groups)
        if label in NORMAL or not good_only
        for group in chance.sample(sorted(groups[label]), shots)
    ]
    used = {item.group for item, _ in few}
    pile = [(item, label) for item, label in frames if item.group not in used]
    return Draw(*(list(column) for pairs in (few, pile) for column in zip(*pairs, strict=True)))


@cache
def _frames(path: Path) -> list[tuple[Item, str]]:
    return sorted(zip(*labelled(path, None), strict=True), key=lambda frame: frame[0].name)
