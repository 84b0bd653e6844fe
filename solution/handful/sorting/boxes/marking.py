"""Gives examples the marks that say where their classes show."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from handful.core.errors import HandfulError
from handful.methods.patches.salience import Place
from handful.sorting.images.items import Item, as_handful_error
from handful_data.images.rasters import Decoding
from handful_data.terminal import printable_logger
from handful_data.text import counted
from .box import Boxed
from .reading import boxes_in, open_boxes

log = printable_logger(__name__)


def with_marks(examples: Sequence[Item], source: Any, decoding: Decoding, look: str) -> list[Item]:
    """`source` is as for `read_boxes`, or None. What its boxes are called does not matter.

    An example may be a copy of a marked image, under the same name.
    """
    if source is None:
        return list(examples)
    if look == "whole":
        raise HandfulError(
            "Boxes teach only a close look, and this one is whole. Leave out the boxes, or fit "
            "the examples anew without --look whole."
        )
    with as_handful_error():
        frames = boxes_in(*open_boxes(source, examples, with_classes=False), decoding)
    by_name = dict[str, list[Boxed]]()
    for frame in (own for own in frames if own.boxes):
        by_name.setdefault(os.path.basename(frame.item.name), []).append(frame)
    marked, used = list(examples), set[str]()
    for at, example in enumerate(examples):
        for frame in by_name.get(os.path.basename(example.name), ()):
            if (
                frame.item is example
                or frame.item.identified().digest == example.identified().digest
            ):
                marked[at] = replace(example, marks=_places(frame))
                used.add(frame.item.name)
    others = [own.item.name for own in frames if own.boxes and own.item.name not in used]
    if not used:
        instance = f" The first that has one is {others[0]}." if others else ""
        raise HandfulError(f"None of the examples has a box.{instance}")
    if others:
        text = "Leaving out the boxes of %s with no label, such as %s."
        log.warning(text, counted(len(others), "image"), others[0])
    return marked


def _places(frame: Boxed) -> tuple[Place, ...]:
    width, height = frame.size
    return tuple(
        (x.x / width, x.y / height, x.width / width, x.height / height) for x in frame.boxes
    )
