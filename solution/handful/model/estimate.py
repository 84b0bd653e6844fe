"""Estimates a predictor's accuracy on new images by cross-validating its examples."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np

from handful.core.arrays import Floats, Integers, softmax
from handful.methods.validation.intervals import wilson
from .classifier import Classifier

_INDEPENDENCE = 0.6  # Folds share most of their examples, so an answer counts as this much of one.
_SURE = 0.8
_FEW_IMAGES = 20
_LEAST_RECALL, _SLACK = 0.5, 0.25  # The second allows for luck, and fades with more examples.
FEW_EXAMPLES, _RARER = 10, 5  # A rare class has fewer, and another has that many times as many.
_MOST_NAMED = 5

Suspect = tuple[str, Any, Any, float]


@dataclass(frozen=True)
class Estimate:
    """How well a predictor does. Every image was answered by one that was fitted without it.

    After an audit, the figures are measured on the pile. Otherwise they come from the examples,
    and hold only for images that are like them, in the same proportions.

    Attributes:
        accuracy: The expected share of right answers. NaN if no example could be held out.
        interval: The lower and upper ends of its 95% interval.
        recall: For each class that could be tested, the share of its images that are got right.
        confusions: How many of the tested images of a class got an answer, by (class, answer).
        suspects: Examples that look mislabelled, as (name, label, likelier label, its
            probability), surest first.
        warnings: Sentences on what is going wrong, and on what there was too little to tell.
        unrecognised: Each class that is not being recognised, with those it is mistaken for.
        checks: The number of audited images that the figures rest on. 0 without an audit.
        recall_intervals: After an audit, the 95% interval of each `recall`.
    """

    accuracy: float
    interval: tuple[float, float]
    recall: Mapping[Any, float] = field(repr=False)
    confusions: Mapping[tuple[Any, Any], int] = field(repr=False)
    suspects: Sequence[Suspect] = field(repr=False)
    warnings: Sequence[str]
    unrecognised: Mapping[Any, Sequence[Any]] = field(default_factory=dict, repr=False)
    checks: int = 0
    recall_intervals: Mapping[Any, tuple[float, float]] = field(default_factory=dict, repr=False)

    @classmethod
    def none(cls, reason: str) -> "Estimate":
        return cls(math.nan, (0, 1), {}, {}, [], [reason])

    @property
    def ci95(self) -> float:
        """The longer arm of the interval."""
        return max(abs(end - self.accuracy) for end in self.interval)

    @property
    def mean_recall(self) -> float:
        """In which a rare class counts as much as a common one. NaN if none could be tested."""
        return fmean(self.recall.values() or [math.nan])

    @property
    def worst(self) -> Any:
        """The class with the lowest recall, or None."""
        return min(self.recall, key=self.recall.__getitem__, default=None)


def estimate(classifier: Classifier, names: Sequence[str], is_audited: bool) -> Estimate:
    """From the examples, which have those `names`. Unless it `is_audited`, it is more wary."""
    trials, classes = classifier.trials, classifier.classes.tolist()
    tested, truth, probabilities = trials.places[0], trials.labels[0], softmax(trials.logits[0])
    if not len(tested):
        reason = "every class has just one example, or one group of them"
        if classifier.unlabelled and classifier.unlabelled.lesson is not None:
            reason = "this student had no examples' images that could be held out"
        return Estimate.none(f"There is too little to tell: {reason}.")
    answers = probabilities.argmax(axis=1)
    recall = {classes[c]: float(np.mean(answers[truth == c] == c)) for c in np.unique(truth)}
    confusions = Counter((classes[t], classes[a]) for t, a in zip(truth, answers, strict=True))
    accuracy = _with_all_examples(
        np.mean(truth == answers), trials.kept_shares.mean(), len(classes)
    )
    groups = tested if classifier.groups is None else classifier.groups[tested]
    sizes = np.unique(groups, return_counts=True)[1]
    count = sizes.sum() ** 2 / np.square(sizes).sum()  # A group's images may all fare alike.
    warnings, shots = [], np.bincount(classifier.columns[0])
    rare = [classes[c] for c in np.flatnonzero(shots < min(FEW_EXAMPLES, shots.max() / _RARER))]
    if count < _FEW_IMAGES and not is_audited:
        what = "examples" if len(sizes) == len(tested) else "groups of related examples"
        warnings.append(f"With only {len(sizes)} {what} to test on, this is rough.")
    if (untested := len(classes) - len(recall)) and not is_audited:
        warnings.append(f"It leaves out {untested} of the classes, which have too few examples.")
    suspects = find_suspects([names[at] for at in tested], truth, probabilities, classes)
    interval = wilson(accuracy, _INDEPENDENCE * count)
    found = Estimate(accuracy, interval, recall, dict(confusions), suspects, warnings)
    return with_unrecognised(found, rare, [] if is_audited else rare, confusions)


def with_unrecognised(
    found: Estimate, rare: Sequence[Any], strict: Sequence[Any], mistakes: Iterable[tuple[Any, Any]]
) -> Estimate:
    """Adds the classes of which most images are missed, or of a `strict` one any.

    It warns of the other `rare` ones. `mistakes` are the (class, answer) pairs that may be wrong.

    Their examples look mislabelled only because they are not recognised, so none is a suspect.
    """
    tested = Counter(truth for truth, _ in Counter(found.confusions).elements())
    least = {own: _LEAST_RECALL - _SLACK / math.sqrt(count) for own, count in tested.items()}
    least |= dict.fromkeys(strict, 1.0)
    poor = [own for own, share in found.recall.items() if share < least[own]]
    mistakes = sorted(mistakes, key=lambda pair: -found.confusions[pair])
    taken_for = {own: [b for a, b in mistakes if a == own != b] for own in poor}
    others = list(dict.fromkeys(other for own in taken_for.values() for other in own))
    warning = (
        f"Not being recognised: {_listed(poor)}. Such images are taken for {_listed(others)}, so "
        "none of those answers is accepted unseen. More examples would help."
    )
    unsure = [own for own in rare if own not in taken_for]
    doubt = (
        f"There are too few examples of {_listed(unsure)} to tell how many such images are missed. "
        "Some may be among the accepted answers of another class."
    )
    suspects = [own for own in found.suspects if own[1] not in taken_for]
    warnings = [*[warning] * bool(poor), *[doubt] * bool(unsure), *found.warnings]
    return replace(found, suspects=suspects, warnings=warnings, unrecognised=taken_for)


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


def _listed(classes: Sequence[Any]) -> str:
    more = f" and {len(classes) - _MOST_NAMED} more" * (len(classes) > _MOST_NAMED)
    return ", ".join(map(str, classes[:_MOST_NAMED])) + more


def _with_all_examples(accuracy: float, kept_share: float, ways: int) -> float:
    """Folds are fitted on fewer examples, and errors fall about as the root of their number.

    That holds only where there is something to learn, so the gain fades towards chance.
    """
    skill = np.clip(2 * (accuracy - 1 / ways) / (1 - 1 / ways), 0, 1)
    return float(accuracy + skill * (1 - accuracy) * (1 - math.sqrt(kept_share)))
