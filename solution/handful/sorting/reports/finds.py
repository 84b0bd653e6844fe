"""Presents what `find` found: counts as text, and a page that draws the boxes."""

import io
import math
import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from html import escape
from typing import Any

import numpy as np
from PIL import ImageDraw

from handful.sorting.boxes.box import Boxed
from handful.sorting.finding.detector import Detector
from handful.sorting.images.items import Item
from handful_data.text import counted
from handful_scoring.pages import page, paragraph, table
from .figures import figure

_TITLE = "Handful: what was found"
MARK = f"<title>{_TITLE}</title>".encode()
_HEADINGS = "Class", "Found", "A frame", "Marks", "Precision", "Recall"
_SIDE, _MOST_FRAMES = 640, 60
_FEW_MARKS, _POOR = 10, 0.5
_STYLE = """
body { max-width: 84rem; }
.frames { display: flex; flex-wrap: wrap; gap: 1rem; }
figure { margin: 0; max-width: 640px; font-size: 13px; overflow-wrap: anywhere; }
figure img { max-width: 100%; display: block; }
.key { margin-right: 1rem; padding-left: .4rem; border-left: 1rem solid; }
"""


def warnings_of(detector: Detector) -> list[str]:
    expected = detector.expected.items()
    poor = [label for label, own in expected if not min(own.precision, own.recall) >= _POOR]
    few = [label for label, own in expected if own.marks < _FEW_MARKS and label not in poor]
    texts = (
        (
            poor,
            "Not found reliably in held-out frames: {}. Mark more frames, and all that is in them.",
        ),
        (few, f"With under {_FEW_MARKS} marks, these classes' figures are rough: {{}}."),
    )
    return [text.format(", ".join(map(str, labels))) for labels, text in texts if labels]


def format_finds(detector: Detector, frames: Sequence[Boxed]) -> str:
    rows = [_HEADINGS, *_rows(detector, frames)]
    rows = rows if frames else [(own[0], *own[3:]) for own in rows]
    lines = ["".join(f"{cell:>10}" for cell in cells) + f"  {label}" for label, *cells in rows]
    return "\n".join([*lines, _method(detector, frames)])


def finds_page(detector: Detector, frames: Sequence[Boxed], errors: Sequence[str]) -> str:
    colours = {c: f"hsl({n * 137 % 360}, 100%, 40%)" for n, c in enumerate(detector.classes, 1)}
    keys = (
        f'<span class="key" style="border-color: {colour}">{escape(str(label))}</span>'
        for label, colour in colours.items()
    )
    fullest = sorted(frames, key=lambda own: -len(own.boxes))
    places = np.linspace(0, len(frames) - 1, min(_MOST_FRAMES, len(frames))).round().astype(int)
    lead = "The fullest come first."
    lead += f" An even spread of {len(places)} is shown." * (len(places) < len(frames))
    figures = "".join(_figure(fullest[at], colours) for at in places.tolist())
    sections = [
        *map(paragraph, warnings_of(detector)),
        table(_HEADINGS, _rows(detector, frames)),
        paragraph(_method(detector, frames)),
        *map(paragraph, errors[:_MOST_FRAMES]),
        f"<h2>Frames</h2>{paragraph(lead)}<p>{''.join(keys)}</p>",
        f'<div class="frames">{figures}</div>',
    ]
    return page(_TITLE, sections, _STYLE)


def _rows(detector: Detector, frames: Sequence[Boxed]) -> list[Sequence[Any]]:
    totals = Counter(box.label for own in frames for box in own.boxes)
    return [
        (
            *(label, f"{totals[label]:,}", f"{totals[label] / max(1, len(frames)):.1f}", own.marks),
            *(
                "-" if math.isnan(share) else f"{share:.0%}"
                for share in (own.precision, own.recall)
            ),
        )
        for label, own in detector.expected.items()
    ]


def _method(detector: Detector, frames: Sequence[Boxed]) -> str:
    return f"Searched {counted(len(frames), 'frame')}. " * bool(frames) + (
        "Precision and recall are estimates from the "
        f"{counted(detector.frames, 'marked frame')}, each part of which was held out in turn."
    )


def _figure(frame: Boxed, colours: dict[Any, str]) -> str:
    counts = Counter(box.label for box in frame.boxes).most_common()
    text = ", ".join(f"{count} {label}" for label, count in counts) or "nothing"
    caption = escape(f"{os.path.basename(frame.item.name)}: {text}")
    return figure(frame.item, caption, _SIDE, partial(_drawn, frame, colours))


def _drawn(frame: Boxed, colours: dict[Any, str], item: Item, side: int) -> bytes:
    image = item.open(side).copy()
    image.thumbnail((side, side))
    scale, pen = image.width / frame.size[0], ImageDraw.Draw(image)
    for box in reversed(frame.boxes):
        corners = box.x, box.y, box.x + box.width, box.y + box.height
        pen.rectangle([scale * own for own in corners], outline=colours[box.label], width=2)
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()
