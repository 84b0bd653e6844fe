"""Estimates a predictor's accuracy on new images by cross-validating its examples."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Integers, softmax
from handful.core.threads import one_blas_thread
from handful.methods.validation.folds import deal_folds
from handful.methods.validation.intervals import wilson
from .calibration import prior_calibration
from .classifier import Classifier

_MOST_FOLDS, _FEWEST_FOLDS = 10, 4
_MANY_IMAGES = 1000  # A fit takes seconds, and a quarter fewer examples change it little.
_INDEPENDENCE = 0.6  # Folds share most of their examples, so an answer counts as this much of one.
_SURE = 0.8
_FEW_IMAGES = 20

Suspect = tuple[str, Any, Any, float]


@dataclass(frozen=True)
class Estimate:
    """How well a predictor should do on new images like its examples, each judged alone.

    Every example was answered by a predictor that was fitted without it.

    Attributes:
        accuracy: The expected share of right answers. NaN if no example could be held out.
        interval: The lower and upper ends of its 95% interval.
        recall: For each class that could be tested, the share of its examples that were got right.
        confusions: How many examples of a class got an answer, by (class, answer).
        suspects: Examples that look mislabelled, as (name, label, likelier label, its
            probability), surest first.
        warnings: Sentences on what there was too little to tell.
    """

    accuracy: float
    interval: tuple[float, float]
    recall: Mapping[Any, float] = field(repr=False)
    confusions: Mapping[tuple[Any, Any], int] = field(repr=False)
    suspects: Sequence[Suspect] = field(repr=False)
    warnings: Sequence[str]

    @property
    def ci95(self) -> float:
        """The longer arm of the interval."""
        return max(abs(end - self.accuracy) for end in self.interval)


@one_blas_thread()
def estimate(classifier: Classifier, names: Sequence[str], groups: Integers) -> Estimate:
    """Examples that have the same number in `groups` are held out together."""
    winner, folds = classifier.combiner, classifier.folds
    labels, classes = classifier.columns[0], classifier.classes.tolist()
    if folds is None:
        keys = classifier.support.sort_keys(winner.members[0])[0]
        most = _MOST_FOLDS if len(labels) <= _MANY_IMAGES else _FEWEST_FOLDS
        folds = deal_folds(labels, groups, keys, min(np.bincount(labels).max(), most))
    probabilities, kept_shares = np.zeros((len(labels), len(classes))), np.zeros(len(labels))
    for held in classifier.cross_validate(folds):
        sharpness = prior_calibration(winner, held.known[0]).sharpness
        probabilities[held.places[0]] = softmax(sharpness * held.fitted.logits(held.images)[0])
        kept_shares[held.places[0]] = (np.bincount(held.known[0]) / np.bincount(labels)).mean()
    tested = np.flatnonzero(kept_shares)
    if not len(tested):
        reason = "every class has just one example, or one group of them"
        return Estimate(math.nan, (0, 1), {}, {}, [], [f"There is too little to tell: {reason}."])

    truth, answers = labels[tested], probabilities[tested].argmax(axis=1)
    recall = {classes[c]: float(np.mean(answers[truth == c] == c)) for c in np.unique(truth)}
    confusions = Counter((classes[t], classes[a]) for t, a in zip(truth, answers, strict=True))
    shown = [names[at] for at in tested.tolist()]
    suspects = find_suspects(shown, truth, probabilities[tested], classes)
    measured = np.mean(truth == answers)
    accuracy = _with_all_examples(measured, kept_shares[tested].mean(), len(classes))
    sizes = np.unique(groups[tested], return_counts=True)[1]
    count = sizes.sum() ** 2 / np.square(sizes).sum()  # A group's images may all fare alike.
    warnings = []
    if count < _FEW_IMAGES:
        what = "examples" if len(sizes) == len(tested) else "groups of related examples"
        warnings.append(f"With only {len(sizes)} {what} to test on, this is rough.")
    if untested := len(classes) - len(recall):
        warnings.append(f"It leaves out {untested} of the classes, which have too few examples.")
    interval = wilson(accuracy, _INDEPENDENCE * count)
    return Estimate(accuracy, interval, recall, dict(confusions), suspects, warnings)


def find_suspects(
    names: Sequence[str], labels: Integers, probabilities: Floats, classes: Sequence[Any]
) -> list[Suspect]:
    """As `Estimate.suspects`, from answers of classifiers that were not fitted to these images."""
    answers, chances = probabilities.argmax(axis=1), probabilities.max(axis=1)
    odd = np.flatnonzero((answers != labels) & (chances >= _SURE))
    return [
        (names[at], classes[labels[at]], classes[answers[at]], float(chances[at]))
        for at in odd[np.argsort(-chances[odd], kind="stable")]
    ]


def _with_all_examples(accuracy: float, kept_share: float, ways: int) -> float:
    """Folds are fitted on fewer examples, and errors fall about as the root of their number.

    That holds only where there is something to learn, so the gain fades towards chance.
    """
    skill = np.clip(2 * (accuracy - 1 / ways) / (1 - 1 / ways), 0, 1)
    return float(accuracy + skill * (1 - accuracy) * (1 - math.sqrt(kept_share)))
