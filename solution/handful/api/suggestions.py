"""Finds the images of a pile that are most worth labelling next."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from handful_ingestion.data.images.rasters import Decoding

from ..core.arrays import Floats
from ..core.errors import HandfulError
from ..ensemble.image_sets import Features
from ..inputs.images import Picture
from ..model.model import MetaModel
from ..pile.embedding import Embedded
from ..pile.selection import Images, choose
from ..pile.shortlist import Columns, Shortlist
from ..pile.vectors import PileReading, vectors_of
from ..runs.progress import progress_bar
from .answers import MIN_FAMILIARITY, Answerer

MOST_SUGGESTIONS = 2000
# Choosing costs the square of the images that it compares, so a larger pile is cut to these.
_RANDOM, _DOUBTFUL, _UNFAMILIAR = 2000, 750, 750
_MOST_LABELLED = 3000
_DOUBT = 0.5


@dataclass(frozen=True)
class Suggestion:
    """An image that is worth labelling.

    Attributes:
        image: Its path, or else its place among the images given.
        guess: Its likeliest class, or None if there are no classes yet.
        confidence: That class's probability, or NaN.
        reason: "typical" of many images that no example covers, "doubtful" between classes, or
            "unfamiliar", and so perhaps of a new class.
    """

    image: str
    guess: Any
    confidence: float
    reason: str


def check_request(count: Any, seed: Any) -> None:
    if not (isinstance(count, Integral) and 1 <= int(count) <= MOST_SUGGESTIONS):
        raise HandfulError(f"The count is a number from 1 to {MOST_SUGGESTIONS}, not {count!r}.")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise HandfulError(f"The seed is a whole number from 0 up, not {seed!r}.")


def first_suggestions(
    model: MetaModel,
    pile: Sequence[Picture],
    skip: Sequence[Picture],
    decoding: Decoding,
    count: int,
    seed: int,
    verbose: bool = False,
) -> list[Suggestion]:
    """With no classes yet, a random sample of the pile tells all that there is to tell."""
    order = np.random.default_rng(seed).permutation(len(pile))
    sample = [pile[place] for place in np.sort(order[: max(_RANDOM + _DOUBTFUL, 2 * count)])]
    reading = PileReading(model, sample, decoding)

    def columns_of(images: Iterable[Picture]) -> Iterator[Columns]:
        return (_columns(chunk, vectors) for chunk, vectors in reading.vectors(images))

    found = _whole(columns_of(progress_bar(sample, len(sample), verbose)))
    skipped = _whole(columns_of(skip[-_MOST_LABELLED:]))
    chosen = _choose(found, [skipped], count)
    return [Suggestion(found["names"][place], None, math.nan, "typical") for place in chosen]


def next_suggestions(
    answerer: Answerer, pile: Iterable[Picture], skip: Sequence[Picture], count: int, seed: int
) -> list[Suggestion]:
    """`skip` are not offered, and count as covered."""
    shares, support, random = (
        answerer.column_shares(),
        answerer.support,
        np.random.default_rng(seed),
    )
    shortlist = Shortlist({"luck": _RANDOM, "doubt": _DOUBTFUL, "strangeness": _UNFAMILIAR})

    def columns_of(
        images: Iterable[Picture], more: Callable[[Features], Columns], but: Collection[str] = ()
    ) -> Iterator[Columns]:
        for chunk in answerer.embed(images, "independent"):
            if chunk.features:
                new = np.array([image.key not in but for image in chunk.readable])
                columns = {
                    **_columns(chunk, vectors_of(chunk.features, shares)),
                    **more(chunk.features),
                }
                yield {key: column[new] for key, column in columns.items()}

    def opinions(features: Features) -> Columns:
        rows = answerer.probabilities(features, "independent")
        second, first = np.sort(rows, axis=1)[:, -2:].T
        return {
            "guess": rows.argmax(axis=1),
            "confidence": first,
            "doubt": 1 - first + second,
            "strangeness": 1 - np.nan_to_num(answerer.familiarity(features), nan=1),
            "luck": random.random(len(rows)),
        }

    for columns in columns_of(pile, opinions, answerer.label_of):
        shortlist.add(columns)
    rows = np.sort(random.permutation(len(support.keys))[:_MOST_LABELLED])
    examples: dict[str, Any] = {
        "vectors": vectors_of({n: support.features[n][rows] for n in shares}, shares)
    }
    if support.thumbnails is not None:
        examples["thumbnails"] = support.thumbnails[rows]
    found, skipped = shortlist.columns(), _whole(columns_of(skip[-_MOST_LABELLED:], lambda _: {}))
    return [
        Suggestion(
            found["names"][place],
            answerer.classes[found["guess"][place]].item(),
            float(found["confidence"][place]),
            _reason(found["doubt"][place], 1 - found["strangeness"][place]),
        )
        for place in _choose(found, [examples, skipped], count, len(answerer.classes))
    ]


def _columns(chunk: Embedded, vectors: Floats) -> Columns:
    return {
        "names": np.array([image.name for image in chunk.readable], object),
        "vectors": vectors,
        "thumbnails": chunk.thumbnails,
    }


def _whole(parts: Iterable[Columns]) -> Columns:
    """The columns that all parts have, joined."""
    full = list(filter(None, parts))
    keys = set.intersection(*map(set, full)) if full else ()
    return {key: np.concatenate([part[key] for part in full]) for key in keys}


def _choose(found: Columns, known: Iterable[Columns], count: int, ways: int = 0) -> list[int]:
    if not len(found.get("names", ())):
        return []
    labelled = _whole(known) or {key: column[:0] for key, column in found.items()}
    pile, covered = (Images(own["vectors"], own.get("thumbnails")) for own in (found, labelled))
    return choose(pile, covered, found.get("doubt", np.ones(len(pile.vectors))), count, ways)


def _reason(doubt: float, familiarity: float) -> str:
    if familiarity < MIN_FAMILIARITY:
        return "unfamiliar"
    return "doubtful" if doubt > _DOUBT else "typical"
