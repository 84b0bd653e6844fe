"""Audits: images drawn at random from a pile, whose labels measure how well it was answered.

They are examples too, so each is judged by a classifier that was fitted without it.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.validation.intervals import wilson
from handful.model.estimate import Estimate
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import Answers

REASON = "audit"
_BY_CLASS = 0.25  # Of a draw, shared equally among the predicted classes, so that all are seen.
_MOST_UNANSWERED = 0.1  # People do the easy ones first.
_MOST_CHANGED = 0.05  # Of a pile's images, before it is another pile.
_CELL = re.compile(
    r"draw (\d{1,9}): ([1-9]\d{0,8}) of (\d{1,12}) images, standing for (\d{1,12}\.\d+)"
)


class Draw(NamedTuple):
    """One random sample of a pile, as a label table records it in each of its rows."""

    number: int
    size: int
    pile: int
    """How many different images the pile had."""

    def cell(self, weight: float) -> str:
        return f"draw {self.number}: {self.size} of {self.pile} images, standing for {weight:.3f}"


class Audit(NamedTuple):
    """The labelled images of a pile's draws."""

    answers: Answers
    truth: Integers
    weights: Floats
    """How much of the pile's unlabelled images each stands for."""
    whole_weights: Floats
    """How much of all its images each stands for."""

    @property
    def is_right(self) -> np.ndarray:
        return np.asarray(self.answers.classes == self.truth)


def draw_of(cell: str) -> Draw | None:
    match = _CELL.fullmatch(cell)
    return Draw(*map(int, match.groups()[:3])) if match else None


def draws_in(drawn: Mapping[str, str]) -> dict[Draw, dict[str, float]]:
    """Each draw's keys and weights, earliest first. A cell that was edited belongs to none."""
    found: dict[Draw, dict[str, float]] = {}
    for key, cell in sorted(drawn.items()):
        if (match := _CELL.fullmatch(cell)) and float(match[4]):
            found.setdefault(Draw(*map(int, match.groups()[:3])), {})[key] = float(match[4])
    return dict(sorted(found.items()))


def draw_audit(
    guesses: Mapping[str, int], pile: int, count: int, earlier: Iterable[str], seed: int = 0
) -> dict[str, str]:
    """The cells of `count` keys, in random order.

    Args:
        guesses: By key, the predicted class of each image that has no label.
        pile: The number of different readable images, with or without a label.
        earlier: The cells of earlier draws.
    """
    numbers = (int(match[1]) for match in map(_CELL.fullmatch, earlier) if match)
    draw = Draw(1 + max(numbers, default=0), min(count, len(guesses)), pile)
    if not draw.size:
        return {}
    random, keys = np.random.default_rng([seed, draw.number]), sorted(guesses)
    _, classes, sizes = np.unique(
        [guesses[k] for k in keys], return_inverse=True, return_counts=True
    )
    chances = _capped(
        (1 - _BY_CLASS) / len(keys) + _BY_CLASS / (len(sizes) * sizes[classes]), draw.size
    )
    order = np.lexsort((random.random(len(keys)), classes))
    steps = (random.random() + np.arange(draw.size)) * (1 - 1e-12)
    chosen = random.permutation(order[np.cumsum(chances[order]).searchsorted(steps)])
    return {keys[at]: draw.cell(1 / chances[at]) for at in chosen.tolist()}


def _capped(shares: Floats, total: int) -> Floats:
    """Chances that add up to `total`, in proportion to the `shares` as far as none passes 1."""
    chances = total * shares
    while (chances > 1 + 1e-9).any():
        is_free = chances < 1
        chances = np.minimum(chances, 1)
        chances[is_free] *= (total - (~is_free).sum()) / max(chances[is_free].sum(), 1e-12)
    return np.minimum(chances, 1)


def audit_of(answerer: Answerer, pile: Sequence[str] | None) -> tuple[Audit | None, list[str]]:
    """That of the pile whose images have these keys, or else of the last pile to be audited.

    The sentences say why any draw is left out.
    """
    draws, labels = draws_in(answerer.support.drawn), answerer.label_of
    if not (draws and answerer.has_examples):
        return None, []
    files, size = Counter(pile), max(draws).pile if pile is None else len(set(pile))
    weights, notes = dict[str, Floats](), list[str]()
    own = [x for x in draws if _is_from(x, draws[x], size, draws[x] if pile is None else files)]
    for draw in own:
        answered = {key: weight for key, weight in draws[draw].items() if key in labels}
        if (left := draw.size - len(answered)) > _MOST_UNANSWERED * draw.size:
            notes.append(
                f"An audit of {draw.size} is not used, as {left} of them have no label yet."
            )
        else:
            whole = np.array([*answered.values()])
            # An image that was sure to be drawn says nothing of those that were not.
            both = np.stack([np.maximum(whole - 1, 1e-3), whole], axis=1)
            both *= np.array([[max(1, files[key])] for key in answered])
            weights |= zip(answered, both / both.mean(axis=0), strict=True)
    if not weights:
        return None, notes if own else ["The audit was of another pile, and says nothing of this."]
    truth = answerer.classes.searchsorted([labels[key] for key in weights])
    return Audit(answerer.held_out(list(weights)), truth, *np.array([*weights.values()]).T), notes


def _is_from(draw: Draw, keys: Collection[str], size: int, pile: Collection[str]) -> bool:
    gone = sum(key not in pile for key in keys)
    return abs(size - draw.pile) <= _MOST_CHANGED * draw.pile and gone <= _MOST_CHANGED * draw.size


def effective_size(weights: Floats) -> float:
    """How many images of equal weight would tell as much (Kish 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def measured(
    found: Estimate, audit: Audit, classes: Sequence[Any], rest: Answers | None
) -> Estimate:
    """With the audit's figures. `rest` are the answers for the pile's unlabelled images."""
    right, weights = audit.is_right, audit.whole_weights
    accuracy, noise = np.average(right, weights=weights), 1 / effective_size(weights)
    if rest is not None and len(rest.familiarity):
        # Labelling the doubtful images since the draw has left the easier ones.
        surprise = np.average(right - audit.answers.confidence, weights=audit.weights)
        accuracy = np.clip(rest.confidence.mean() + surprise, 0, 1)
        noise = 1 / effective_size(audit.weights) + 1 / len(rest.familiarity)
    recall, intervals = {}, {}
    for own in np.unique(audit.truth).tolist():
        rows = audit.truth == own
        recall[classes[own]] = share = float(np.average(right[rows], weights=weights[rows]))
        intervals[classes[own]] = _interval(share, 1 / effective_size(weights[rows]))
    pairs = zip(audit.truth.tolist(), audit.answers.classes.tolist(), strict=True)
    return replace(
        found,
        accuracy=float(accuracy),
        interval=_interval(accuracy, noise),
        recall=recall,
        recall_intervals=intervals,
        confusions=dict(Counter((classes[truth], classes[answer]) for truth, answer in pairs)),
        checks=len(right),
    )


def _interval(share: float, noise: float) -> tuple[float, float]:
    """Wilson's for 1 / `noise` images, and half an image wider, since they come whole."""
    low, high = wilson(share, 1 / noise)
    return max(0.0, low - noise / 2), min(1.0, high + noise / 2)


def estimate_of(answerer: Answerer) -> Estimate:
    """With no pile at hand: from its last audit if it has one, and otherwise from its examples."""
    audit, notes = audit_of(answerer, None)
    found = answerer.estimate(is_audited=audit is not None)
    alone = "This is for each image by itself. With the pile's help, predict may do better."
    notes += [alone] * bool(audit and not answerer.support.pile)
    found = replace(found, warnings=[*found.warnings, *notes])
    return measured(found, audit, answerer.classes.tolist(), None) if audit else found
