"""Settles how a pile's images get their answers: from the predictor alone, or by a cascade."""

import logging
from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Real
from typing import NamedTuple

from handful.core.errors import HandfulError
from handful.methods.ensemble.image_sets import stacked
from handful.sorting.cluster.means import HERE, Means
from handful.sorting.features.embedding import Embedded
from handful.sorting.images.items import Item
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import Prediction, Question
from handful.sorting.predictor.sources import sources_of
from handful.sorting.predictor.teaching import MOST_FITTED, identified, in_order
from .cascade import Cascade

AGREEMENT = 0.9
_SAMPLE_SHARE = 1 / 7  # Of the pile, within the bounds below.
_FEWEST_SAMPLED, _SAMPLED_A_CLASS = 500, 25
_MOST_REFERRED = 0.7  # With more, the student would cost about what it saves.
_ALONE = "There is no cascade, and the predictor answers every image: %s."

log = logging.getLogger(__name__)


class Route(NamedTuple):
    """An answerer that has learnt from the pile, with any cascade in front of it."""

    answerer: Answerer
    means: Means = HERE
    cascade: Cascade | None = None

    def embed(self, items: Iterable[Item]) -> Iterator[Embedded]:
        if isinstance(items, Sized):
            self.means.progress.expect(len(items))
        return (self.cascade or self.answerer).embed(items, self.means)

    def explain(self, items: Iterable[Item], question: Question) -> Iterator[Prediction]:
        chunks = self.embed(items)
        return (own for chunk in chunks for own in self.answerer.predictions(chunk, question))


def agreement_of(cascade: bool, agreement: float | None) -> float | None:
    """What a cascade is to keep to, or None if none is asked for."""
    if agreement is not None and not (isinstance(agreement, Real) and 0 < agreement < 1):
        raise HandfulError(f"agreement is a share between 0 and 1, not {agreement!r}.")
    return agreement or (AGREEMENT if cascade else None)


def route_for(
    answerer: Answerer,
    pile: Iterable[Item],
    question: Question,
    means: Means = HERE,
    agreement: float | None = None,
) -> Route:
    """For an answerer that has been `asked` the question. An `agreement` asks for a cascade."""
    if agreement is not None:
        pile = list(identified(pile, means.progress.shown))
        if not (reason := _obstacle(answerer, pile)):
            return _with_cascade(answerer, pile, question, means, agreement)
        log.warning(_ALONE, reason)
    if isinstance(pile, Sized):
        means.progress.expect(len(pile))
    return Route(answerer.for_pile(pile, means), means)


def _obstacle(answerer: Answerer, pile: Sequence[Item]) -> str:
    if answerer.novelty:
        return f"a student would miss small things that are unlike {answerer.support.normal}"
    if answerer.mode == "balanced" or not answerer.has_examples:
        return "a student needs examples to learn from, and a mode other than balanced"
    if len(pile) < (least := 2 * _sample_size(answerer, pile)):
        return f"with fewer than {least:,} images, teaching a student would save no time"
    return ""


def _sample_size(answerer: Answerer, pile: Sequence[Item]) -> int:
    wanted = _FEWEST_SAMPLED, _SAMPLED_A_CLASS * len(answerer.classes), _SAMPLE_SHARE * len(pile)
    return min(round(max(wanted)), max(answerer.room, MOST_FITTED // 2))


def _with_cascade(
    answerer: Answerer, pile: Sequence[Item], question: Question, means: Means, agreement: float
) -> Route:
    size = _sample_size(answerer, pile)
    waiting = {item.digest: item for item in in_order(pile, answerer.label_of, size)}
    means.progress.expect(size, "Teaching a student")
    sample = answerer.sample(waiting.values(), size, means)
    means.progress.close()
    items = [waiting[key] for key in sample.keys if key in waiting]
    teacher, support = answerer.knowing(sample).for_pile(items), answerer.support
    if not len(items) == len(sample.keys) == size:
        log.warning(_ALONE, "too few of them are distinct and readable")
        return Route(teacher, means)
    # Of a class that is rare in the pile, the examples may be all that the student sees.
    examples = sources_of(support.only(support.rows_in_use), pile)
    rows = [support.rows_in_use[row] for row in examples]
    features = stacked([sample.features, support.only(rows).features])
    least = (question.min_familiarity or 0.0) * (question.unknown is not None)
    taught = [*items, *examples.values()], features
    cascade = Cascade.learn(teacher, sample, *taught, agreement, least, means)
    if cascade.referred > _MOST_REFERRED:
        reason = f"a student would be sure of only {1 - cascade.referred:.0%} of them"
        log.warning(_ALONE, reason)
        return Route(answerer.knowing(sample).for_pile(pile, means), means)
    log.info(
        "A student answers what it is sure of. Of %s held-out images it left %.0f%% to the "
        "predictor, and %.1f%% then had the predictor's own answer.",
        f"{cascade.tested:,}",
        100 * cascade.referred,
        100 * cascade.agreement,
    )
    return Route(teacher, means, cascade)
