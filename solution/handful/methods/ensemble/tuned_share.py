"""Decides how much fine-tuned members count beside frozen ones, from out-of-fold logits."""

from collections.abc import Mapping, Sequence

import numpy as np

from handful.core.arrays import Floats, Integers, log_softmax, softmax
from handful.methods.heads.base import QuerySets, SupportSets
from handful.methods.heads.ridge import Ridge
from handful.methods.validation.folds import splits
from .combiner import Combiner
from .fitted import FittedCombiner
from .image_sets import ImageSets, Part
from .joining import join_queries, join_support
from .weighing import Prior

# A fine-tuned member separates its own examples too well, so a small share already weighs much.
_USUAL_ODDS, _SPREAD = 0.3, 1.2  # The spread is that of their logarithm.
_STEPS = np.linspace(-3, 3, 11)
_SHARES = 1 / (1 + np.exp(-_STEPS) / _USUAL_ODDS)
_TRUST = 0.5  # Folds share most of their examples, so their losses are not independent.
_SCALES = np.geomspace(3, 40, 15)
_MOST_IMAGES = 400

Copies = Mapping[str, tuple[int, ...]]
"""The copies of one fine-tuned learner: each member's name, and the folds that it never saw."""


def tuned_priors(
    frozen: Sequence[Prior],
    learners: Sequence[Copies],
    support: ImageSets,
    labels: Integers,
    folds: Integers,
) -> list[Prior]:
    """A prior for each copy, whose weight is the posterior mean of its learner's share.

    A few examples move it only a little from the usual share. A copy's own folds have no say in
    its weight, so that they can still judge it.
    """
    count = max(_MOST_IMAGES, 2 * int(labels.max() + 1))
    losses: list[dict[int, Floats]] = [{} for _ in learners]
    for fold, kept, held in splits(labels[:count], folds[:count]) if frozen else ():
        task = support.take(kept[None]), labels[None, kept], support.take(held[None])
        others = _joined(frozen, *task)
        for copies, by_fold in zip(learners, losses, strict=True):
            for name in (name for name, unseen in copies.items() if fold in unseen):
                own = _joined([Prior(Part(name), 1.0, copies[name])], *task)
                by_fold[fold] = _losses(others, own, labels[held])

    def shares(unseen: Sequence[int]) -> Floats:
        """Each learner's. Several divide what the better ones would have had alone."""
        alone = np.array([_posterior_share(by_fold, unseen) for by_fold in losses])
        return np.asarray(alone**2 / alone.sum())

    total = sum(map(len, learners))
    return [
        Prior(Part(name), float(shares(unseen)[place]) * total / len(copies), unseen)
        for place, copies in enumerate(learners)
        for name, unseen in copies.items()
    ]


def _joined(
    priors: Sequence[Prior], support: ImageSets, labels: Integers, queries: ImageSets
) -> tuple[SupportSets, QuerySets]:
    """A fold's inner products on the joined parts."""
    combiner = Combiner("joined", (), head=Ridge(), priors=tuple(priors))
    fitted = FittedCombiner(combiner, {}, support, labels, "independent")
    return fitted.joined_support, fitted.joined_queries(queries)


def _losses(
    frozen: tuple[SupportSets, QuerySets],
    tuned: tuple[SupportSets, QuerySets],
    truth: Integers,
) -> Floats:
    """[shares, logit scales]: a fold's total cross-entropy."""
    supports, queries = (frozen[0], tuned[0]), (frozen[1], tuned[1])
    variances = np.array([own.standardised()[1][0, 0] for own in supports])
    rows = []
    for share in _SHARES:
        weights = np.array([[1 - share], [share]]) / variances
        logits = Ridge().fit(join_support(supports, weights))(join_queries(queries, weights))
        scaled = log_softmax(_SCALES[:, None, None] * logits)
        rows.append(-scaled[:, np.arange(len(truth)), truth].sum(axis=1))
    return np.stack(rows)


def _posterior_share(losses: Mapping[int, Floats], left_out: Sequence[int]) -> float:
    counted = [loss for fold, loss in losses.items() if fold not in left_out]
    evidence = np.sum(counted, axis=0).min(axis=1) if counted else 0.0
    return float(softmax(-_TRUST * evidence - (_STEPS / _SPREAD) ** 2 / 2) @ _SHARES)
