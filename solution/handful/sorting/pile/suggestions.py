"""Finds the images of a pile that are most worth labelling next."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from handful.core.arrays import Pixels
from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import Features, side_by_side, stacked
from handful.sorting.cluster.means import HERE, Means
from handful.sorting.images.items import Item
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import Answers
from handful_data.tables.label_table import UNKNOWN
from .audit import REASON, draw_audit
from .selection import choose

MOST_SUGGESTIONS = 2000
# Choosing costs the square of the images that it compares, so a larger pile is cut down.
_MOST_COMPARED, _MOST_LABELLED = 3500, 3000

Columns = dict[str, NDArray[Any]]
"""Arrays with a row for each image."""


@dataclass(frozen=True)
class Suggestion:
    """An image that is worth labelling.

    Attributes:
        image: Its path, or else its place among the images given.
        guess: Its likeliest class, or None in an audit or if there are no classes yet.
        confidence: That class's probability, or NaN.
        reason: "typical" of many images that no example covers, "doubtful" between classes,
            "unfamiliar" and so perhaps of a new class, or "audit" if it was drawn at random.
    """

    image: str
    guess: Any
    confidence: float
    reason: str


class Shortlist:
    """Of `size` images: the highest in `doubt` and in `strangeness`, and others by their `luck`."""

    def __init__(self, size: int) -> None:
        self._quotas = {"luck": size // 2, "doubt": size // 4, "strangeness": size // 4}
        self._parts: list[Columns] = []

    def add(self, columns: Columns) -> None:
        self._parts.append(columns)
        if sum(len(part["luck"]) for part in self._parts) > 1.5 * sum(self._quotas.values()):
            self._parts = [self.columns()]

    def columns(self) -> Columns:
        """Of the images that are kept, in their order. Empty if none was added."""
        if not self._parts:
            return {}
        whole = stacked(self._parts)
        kept = np.zeros(len(whole["luck"]), bool)
        for key, quota in self._quotas.items():
            ranked = np.argsort(-whole[key], kind="stable")
            kept[ranked[~kept[ranked]][:quota]] = True
        return {key: column[kept] for key, column in whole.items()}


def check_request(count: Any, seed: Any) -> None:
    if not (isinstance(count, Integral) and 1 <= int(count) <= MOST_SUGGESTIONS):
        raise HandfulError(f"The count is a number from 1 to {MOST_SUGGESTIONS}, not {count!r}.")
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise HandfulError(f"The seed is a whole number from 0 up, not {seed!r}.")


def suggestions(
    answerer: Answerer,
    pile: Sequence[Item],
    skip: Sequence[Item],
    count: int,
    seed: int,
    means: Means = HERE,
) -> list[Suggestion]:
    """`skip` are not offered, and count as covered."""
    check_request(count, seed)
    shares, support, ways = answerer.column_shares, answerer.support, len(answerer.classes)
    random, shortlist = np.random.default_rng(seed), Shortlist(_MOST_COMPARED)
    if not ways:  # A random sample then tells all that there is to tell.
        pile = [pile[at] for at in np.sort(random.permutation(len(pile))[:_MOST_COMPARED])]
    means.progress.expect(len(pile))
    for chunk in answerer.embed(pile, means):
        if images := chunk.readable:
            answers = answerer.answer(chunk.features) if ways else None
            columns = opinions(answers, len(images), random)
            columns |= compared(chunk.features, chunk.thumbnails, shares)
            columns["names"] = np.array([image.name for image in images], object)
            new = np.array([not image.key_in(answerer.label_of) for image in images])
            shortlist.add({key: column[new] for key, column in columns.items()})
    some = support.only(np.sort(random.permutation(len(support.keys))[:_MOST_LABELLED]).tolist())
    covered: list[Any] = [some, *(x for x in answerer.embed(skip[-_MOST_LABELLED:]) if x.features)]
    labelled = stacked([compared(own.features, own.thumbnails, shares) for own in covered])
    found, classes = shortlist.columns(), answerer.classes.tolist() or [None]
    if not len(found.get("names", ())):
        return []
    chosen = choose(found, labelled, count, ways)
    facts = (found[key][chosen].tolist() for key in ("names", "guess", "confidence", "reason"))
    return [
        Suggestion(name, UNKNOWN, 1 - chance, reason)
        if answerer.novelty and reason == "unfamiliar" and at == answerer.novelty.normal
        else Suggestion(name, classes[at], chance, reason)
        for name, at, chance, reason in zip(*facts, strict=True)
    ]


def audit_items(
    answerer: Answerer,
    pile: Sequence[Item],
    count: int,
    earlier: Iterable[str],
    seed: int,
    means: Means = HERE,
) -> list[Item]:
    """Images drawn at random, each with its digest and how it was `drawn`.

    `earlier` says how any others were.
    """
    check_request(count, seed)
    means.progress.expect(len(pile))
    answerer, items = answerer.for_pile(pile, means), iter(pile)
    found, guesses, labelled = dict[str, Item](), dict[str, int](), set[str]()
    for chunk in answerer.embed(pile, means):
        classes = iter(answerer.answer(chunk.features).classes if chunk.features else ())
        for image, item in zip(chunk.images, items, strict=False):
            if image.error is None:
                guess = int(next(classes))
                if key := image.key_in(answerer.label_of):
                    labelled.add(key)
                elif image.digest not in found:
                    found[image.digest], guesses[image.digest] = item, guess
    drawn = draw_audit(guesses, len(guesses) + len(labelled), count, earlier, seed)
    return [replace(found[key], digest=key, drawn=cell) for key, cell in drawn.items()]


def audited(item: Item) -> Suggestion:
    """It has no guess, which would sway the person who checks it."""
    return Suggestion(item.name, None, math.nan, REASON)


def opinions(answers: Answers | None, count: int, random: np.random.Generator) -> Columns:
    """Of `count` images. With no classes yet, there are no `answers` and all are in full doubt."""
    own = answers or Answers(np.full((count, 2), np.nan), np.full(count, np.nan))
    reasons = [own.is_unfamiliar, own.is_doubtful], ["unfamiliar", "doubtful"]
    return {
        "guess": own.classes,
        "confidence": own.confidence,
        "reason": np.select(*reasons, "typical"),
        "doubt": np.nan_to_num(own.doubt, nan=1),
        "strangeness": -np.nan_to_num(own.familiarity, nan=1),
        "luck": random.random(count),
    }


def compared(features: Features, thumbnails: Pixels, shares: Features) -> Columns:
    """Images as `choose` compares them."""
    return {"vectors": side_by_side(features, shares), "thumbnails": thumbnails}
