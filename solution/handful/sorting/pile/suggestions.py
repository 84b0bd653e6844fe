"""Finds the images of a pile that are most worth labelling next."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import side_by_side
from handful.model.model import MetaModel
from handful.sorting.features.embedding import Embedded
from handful.sorting.features.vectors import PileReading
from handful.sorting.images.items import Item
from handful.sorting.predictor.answers import Answerer, Answers
from handful.training.runs.progress import progress_bar
from handful_data.images.rasters import Decoding

from .selection import Images, choose
from .shortlist import Columns, Shortlist

MOST_SUGGESTIONS = 2000
# Choosing costs the square of the images that it compares, so a larger pile is cut down.
_MOST_COMPARED, _MOST_LABELLED = 3500, 3000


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
    pile: Sequence[Item],
    skip: Sequence[Item],
    decoding: Decoding,
    count: int,
    seed: int,
    verbose: bool = False,
) -> list[Suggestion]:
    """With no classes yet, a random sample of the pile tells all that there is to tell."""
    order = np.random.default_rng(seed).permutation(len(pile))
    sample = [pile[place] for place in np.sort(order[: max(_MOST_COMPARED, 2 * count)])]
    reading = PileReading(model, sample, decoding)

    def columns_of(images: Iterable[Item]) -> Iterator[Columns]:
        return (_columns(chunk, vectors) for chunk, vectors in reading.vectors(images))

    found = _whole(columns_of(progress_bar(sample, len(sample), verbose)))
    skipped = _whole(columns_of(skip[-_MOST_LABELLED:]))
    chosen = best_of(found, [skipped], count)
    return [Suggestion(found["names"][place], None, math.nan, "typical") for place in chosen]


def next_suggestions(
    answerer: Answerer, pile: Iterable[Item], skip: Sequence[Item], count: int, seed: int
) -> list[Suggestion]:
    """`skip` are not offered, and count as covered."""
    shares, support = answerer.column_shares, answerer.support
    random, shortlist = np.random.default_rng(seed), shortlist_of(_MOST_COMPARED)

    def columns_of(chunk: Embedded) -> Columns:
        return _columns(chunk, side_by_side(chunk.features, shares)) if chunk.features else {}

    for chunk in answerer.embed(pile):
        if chunk.features:
            new = np.array([not image.key_in(answerer.label_of) for image in chunk.readable])
            columns = {**columns_of(chunk), **opinions(answerer.answer(chunk.features), random)}
            shortlist.add({key: column[new] for key, column in columns.items()})
    some = support.only(np.sort(random.permutation(len(support.keys))[:_MOST_LABELLED]).tolist())
    examples: Columns = {
        "vectors": side_by_side(some.features, shares),
        "thumbnails": some.thumbnails,
    }
    found, skipped = shortlist.columns(), map(columns_of, answerer.embed(skip[-_MOST_LABELLED:]))
    return [
        Suggestion(
            found["names"][place],
            answerer.classes[found["guess"][place]].item(),
            float(found["confidence"][place]),
            str(found["reason"][place]),
        )
        for place in best_of(found, [examples, *skipped], count, len(answerer.classes))
    ]


def shortlist_of(size: int) -> Shortlist:
    """For `opinions`: the most doubtful, the least familiar, and a random sample."""
    return Shortlist({"luck": size - 2 * (size // 4), "doubt": size // 4, "strangeness": size // 4})


def opinions(answers: Answers, random: np.random.Generator) -> Columns:
    reasons = [answers.is_unfamiliar, answers.is_doubtful], ["unfamiliar", "doubtful"]
    return {
        "guess": answers.classes,
        "confidence": answers.confidence,
        "reason": np.select(*reasons, "typical"),
        "doubt": answers.doubt,
        "strangeness": -np.nan_to_num(answers.familiarity, nan=1),
        "luck": random.random(len(answers.familiarity)),
    }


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


def best_of(found: Columns, known: Iterable[Columns], count: int, ways: int = 0) -> list[int]:
    """Places among those `found`. All have `vectors` and `thumbnails`, and those any `doubt`."""
    if not len(found.get("vectors", ())):
        return []
    labelled = _whole(known) or {key: column[:0] for key, column in found.items()}
    pile, covered = (Images(own["vectors"], own["thumbnails"]) for own in (found, labelled))
    return choose(pile, covered, found.get("doubt", np.ones(len(pile.vectors))), count, ways)
