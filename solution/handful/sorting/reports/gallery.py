"""The page of a sorted pile: the counts, the doubtful images, and a gallery for each class."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from handful.model.estimate import Estimate
from handful.sorting.images.items import Item
from handful.sorting.pile.shares import Count
from handful_scoring.pages import page, paragraph, table
from .figures import Picture, figure

_TITLE = "Handful: the sorted pile"
MARK = f"<title>{_TITLE}</title>".encode()
_SIDE, _MAP_SIDE, _MOST_MAPS = 112, 160, 200
_MOST_PICTURES, _MOST_A_CLASS, _MOST_DOUBTFUL, _MOST_UNREADABLE = 1500, 48, 40, 200
_STYLE = """
body { max-width: 66rem; }
nav a { margin-right: 1rem; } nav, h2, td { overflow-wrap: anywhere; }
.gallery { display: grid; gap: .8rem; grid-template-columns: repeat(auto-fill, 112px); }
.doubts { display: grid; gap: .8rem 2rem; grid-template-columns: repeat(auto-fill, 30.5rem); }
.doubt { display: flex; gap: .5rem; } .doubt figure + figure { opacity: .8; }
.doubt figure:first-child { padding-right: .6rem; border-right: 2px solid #8886; }
figure { margin: 0; width: 112px; font-size: 12px; line-height: 1.3; overflow-wrap: anywhere; }
figure img { width: 112px; height: 112px; object-fit: contain; display: block; }
figcaption { padding-top: .2rem; } figcaption small { display: block; opacity: .75; }
"""
_MAPS = "Each image is tinted where its answer was decided. Beside it is that place, enlarged."
_MAPS_STYLE = """
.gallery { grid-template-columns: repeat(auto-fill, 324px); }
.doubts { grid-template-columns: 1fr; }
.gallery figure, .doubt figure:first-child { width: 324px; }
.gallery img, .doubt figure:first-child img { width: 324px; height: 160px; }
"""


class Shown(NamedTuple):
    """A readable image and its answer. The label is None if no class fits."""

    item: Item
    label: Any
    confidence: float
    is_accepted: bool
    nearest: Sequence[str]
    novelty: float = math.nan
    picture: Picture | None = None
    """If it has a heat map: the image under that, beside the hottest place."""


class CountTable(NamedTuple):
    """A pile's counts, for a terminal or a page."""

    note: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Any]]
    """Each starts with its class."""

    def __str__(self) -> str:
        lines = (
            f"{images:>8} {share:>7}  {''.join(f'{own:<17}' for own in interval)}{label}"
            for label, images, share, *interval in [self.headings, *self.rows]
        )
        return "\n".join(lines)


def count_table(counts: Mapping[Any, Count], estimate: Estimate) -> CountTable:
    """Only an audit gives intervals."""
    rows = [
        (label, f"{own.images:,.0f}", f"{own.share:.1%}", "{:.1%} to {:.1%}".format(*own.interval))
        for label, own in sorted(counts.items(), key=lambda item: -item[1].share)
    ]
    if estimate.checks:
        note = f"The counts are corrected by an audit of {estimate.checks:,} images."
        return CountTable(note, ("Class", "Images", "Share", "95% interval"), rows)
    note = "The counts are unchecked estimates, and can be far out. An audit gives their intervals."
    return CountTable(note, ("Class", "Images", "Share"), [row[:3] for row in rows])


def gallery_page(
    lead: str,
    images: Sequence[Shown],
    counts: CountTable | None,
    unreadable: Sequence[str],
    example: Callable[[str], tuple[Item, Any]],
) -> str:
    """`example` gives the picture and the class of an example, by its name."""
    by_class: dict[Any, list[Shown]] = {row[0]: [] for row in counts.rows} if counts else {}
    for one in sorted(images, key=lambda one: (-one.confidence, -np.nan_to_num(one.novelty))):
        by_class.setdefault(one.label, []).append(one)
    unknown = by_class.pop(None, [])
    is_mapped = any(one.picture for one in images)
    room = _MOST_MAPS if is_mapped else _MOST_PICTURES
    most = int(np.clip(room // max(1, len(by_class)), 1, _MOST_A_CLASS))
    parts = {"Doubtful": _doubts(images, example)}
    if unknown:
        parts["Like no class"] = _gallery(unknown, _MOST_A_CLASS)
        if not math.isnan(unknown[0].novelty):  # These are what was looked for.
            parts = dict(reversed(parts.items()))
    if unreadable:
        rows = ([error] for error in unreadable[:_MOST_UNREADABLE])
        parts["Unreadable"] = table([f"Files skipped: {len(unreadable):,}"], rows)
    galleries = ((str(label), _gallery(own, most)) for label, own in by_class.items() if own)
    titled = list(enumerate([*parts.items(), *galleries]))
    links = "".join(f'<a href="#{n}">{escape(title)}</a> ' for n, (title, _) in titled)
    sections = [*map(paragraph, lead.splitlines()), f"<nav>{links}</nav>"]
    sections += [paragraph(_MAPS)] * is_mapped
    if counts:
        sections += ["<h2>Counts</h2>", paragraph(counts.note), table(counts.headings, counts.rows)]
    sections += (f'<h2 id="{n}">{escape(title)}</h2>{body}' for n, (title, body) in titled)
    return page(_TITLE, sections, _STYLE + _MAPS_STYLE * is_mapped)


def _gallery(images: Sequence[Shown], most: int) -> str:
    """An even spread from the surest to the least sure, which shows where mistakes begin."""
    places = np.linspace(0, len(images) - 1, min(most, len(images))).round().astype(int)
    lead = f"{len(images):,} images, surest first."
    lead += f" An even spread of {most} is shown." * (len(images) > most)
    figures = (_answered(images[p], "") for p in places)
    return f'{paragraph(lead)}<div class="gallery">{"".join(figures)}</div>'


def _doubts(images: Sequence[Shown], example: Callable[[str], tuple[Item, Any]]) -> str:
    doubtful = [one for one in images if not one.is_accepted and one.label is not None]
    if not doubtful:
        return paragraph("There are none.")
    rows = []
    for one in sorted(doubtful, key=lambda one: one.confidence)[:_MOST_DOUBTFUL]:
        figures = [_answered(one, f"{one.label}? ")]
        figures += (_figure(*example(name)) for name in one.nearest[:3])
        rows.append(f'<div class="doubt">{"".join(figures)}</div>')
    lead = f"{len(doubtful):,} images, least sure first. Beside each are its nearest examples."
    lead += f" The first {len(rows)} are shown." * (len(doubtful) > len(rows))
    return f'{paragraph(lead)}<div class="doubts">{"".join(rows)}</div>'


def _answered(one: Shown, guess: str) -> str:
    sureness = f"{one.confidence:.0%}" if math.isnan(one.novelty) else f"novelty {one.novelty:.2f}"
    return _figure(one.item, guess + sureness, one.picture)


def _figure(item: Item, title: object, picture: Picture | None = None) -> str:
    name = escape(os.path.basename(item.name))
    caption = f"<b>{escape(str(title))}</b><small>{name}</small>"
    return figure(item, caption, _MAP_SIDE, picture) if picture else figure(item, caption, _SIDE)
