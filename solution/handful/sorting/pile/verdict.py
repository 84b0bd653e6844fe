"""What can be said of a pile's answers: how good they are, which to accept, and the counts.

`predict` and the labelling page both say it through this.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.core.settings import nearest
from handful.model.estimate import Estimate
from handful.model.novelty import examples_needed
from handful.sorting.images.labels import NO_CLASS
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.answers import MIN_FAMILIARITY, Answers
from handful_data.tables.label_table import UNKNOWN
from handful_data.text import counted
from . import acceptance, strangers
from .audit import audit_of, measured
from .shares import Count, count_classes

PRECISION = 0.95
_WORTH_CHECKING = 0.2  # Of the answers that are left.


@dataclass(frozen=True)
class Demands:
    """What is asked of a pile's answers, as `Predictor.review` takes it."""

    precision: float = PRECISION
    may_miss: Mapping[Any, float] = field(default_factory=dict)
    unknown: Any = None
    min_familiarity: float = MIN_FAMILIARITY

    def check(self, classes: Sequence[Any]) -> None:
        for name, share in (
            ("accept", self.precision),
            *(("may_miss", x) for x in self.may_miss.values()),
        ):
            if not (isinstance(share, Real) and 0 < share < 1):
                raise HandfulError(f"{name} is a share between 0 and 1, not {share!r}.")
        for label in self.may_miss.keys() - set(classes):
            hint = nearest(str(label), list(map(str, classes)))
            raise HandfulError(f"There is no class {label!r} to miss. {hint}")


class Verdict:
    """On the `answers` for a pile's readable images, which are known by those `keys`.

    `alone` are the answers of the `untaught` answerer for the same images.
    """

    def __init__(
        self,
        answerer: Answerer,
        keys: Sequence[str],
        answers: Answers,
        alone: Answers,
        demands: Demands,
    ) -> None:
        self._answerer, self.demands, self._classes = answerer, demands, answerer.classes.tolist()
        self._labelled = Counter(answerer.label_of[k] for k in keys if k in answerer.label_of)
        is_example = np.array([key in answerer.label_of for key in keys], bool)
        self._rest = answers.at(~is_example)
        self._audit, notes = audit_of(answerer, keys)
        unlike = [] if answerer.novelty else strangers.warnings_about(self._rest.familiarity)
        found = answerer.estimate(is_audited=self._audit is not None)
        if self._audit:
            found = measured(found, self._audit, self._classes, self._rest)
        elif unlike and strangers.is_unlike_examples(self._rest.familiarity):
            # The examples say nothing of such a pile, and its strange images count as unknown.
            found = Estimate(math.nan, (0, 1), {}, {}, found.suspects, [])
            if answerer.has_no_class or UNKNOWN not in self._classes:
                least = demands.min_familiarity or MIN_FAMILIARITY
                name = UNKNOWN if demands.unknown is None else demands.unknown
                self.demands = replace(demands, unknown=name, min_familiarity=least)
        self.estimate = found
        self.examples = int(is_example.sum())
        self.accepted = is_example.copy()
        """For each image, whether it is an example or its answer can be accepted unseen."""
        self.more_checks: tuple[int, int] | None = None
        """How many more would be worth making, and how many answers might then be accepted."""
        if found.recall:
            self.accepted[~is_example] = self._accept(alone.at(~is_example))
        warnings = [*unlike, *notes, *found.warnings, *self._too_few_to_miss()]
        self.estimate = replace(found, warnings=warnings)

    @property
    def normal(self) -> Any:
        return self._answerer.support.normal

    @property
    def flagged(self) -> int:
        """How many answers are not the `normal` class."""
        is_other = self._rest.classes != self._classes.index(self.normal)
        return int((is_other | self._is_rejected(self._rest)).sum())

    @cached_property
    def counts(self) -> dict[Any, Count]:
        """Of each class, and of the images that are called unknown if any can be."""
        classes, audit, unknown = self._classes, self._audit, self.demands.unknown
        if unknown is not None and not self._answerer.has_no_class:
            classes = [*classes, unknown]
        column = classes.index(NO_CLASS) if self._answerer.has_no_class else -1

        def as_answered(answers: Answers) -> Floats:
            rows = np.pad(answers.probabilities, [(0, 0), (0, len(classes) - len(self._classes))])
            if self._answerer.novelty:
                rows[:, column] += 1 - rows.sum(axis=1)
            rows[self._is_rejected(answers)] = np.arange(len(classes)) == column % len(classes)
            return rows

        if audit:
            checked = audit.answers._replace(probabilities=as_answered(audit.answers))
            audit = audit._replace(answers=checked)
        labelled = np.array([self._labelled[label] for label in classes])
        counts = count_classes(as_answered(self._rest), labelled, audit)
        return dict(zip(classes, counts, strict=True))

    def _accept(self, alone: Answers) -> np.ndarray:
        precision, rest = self.demands.precision, self._rest
        if not (audit := self._audit):
            tested = sum(self.estimate.confusions.values())
            is_close = bool(self._answerer.support.close and not self._answerer.novelty)
            both = rest.probabilities, alone.probabilities
            chances = acceptance.unchecked_chances(*both, tested, is_close)
            return acceptance.accepted_at(precision, chances * self._eligibility(rest))
        chances, checked = (x.confidence * self._eligibility(x) for x in (rest, audit.answers))
        accepted = chances >= acceptance.least_chance(precision, checked, audit)
        enough = accepted.sum() + max(1, _WORTH_CHECKING * (~accepted).sum())
        options = acceptance.with_more_checks(precision, checked, audit)
        reached = ((more, int((chances >= least).sum())) for more, least in options)
        self.more_checks = next((x for x in reached if x[1] - x[0] >= enough), None)
        return accepted

    def _eligibility(self, answers: Answers) -> Floats:
        """Each image's chance of being of some class, or 0 if its answer must not be accepted."""
        barred = [own for others in self.estimate.unrecognised.values() for own in others]
        is_barred = np.isin(answers.classes, list(map(self._classes.index, barred)))
        for label, least in self._suspicious.items():
            own = self._classes.index(label)
            is_barred |= (answers.classes != own) & (answers.probabilities[:, own] >= least)
        belongs = strangers.belonging(answers.familiarity, self._rest.familiarity)
        return np.where(is_barred | self._is_rejected(answers), 0, belongs)

    def _is_rejected(self, answers: Answers) -> np.ndarray:
        demands = self.demands
        return (answers.familiarity < demands.min_familiarity) & (demands.unknown is not None)

    @cached_property
    def _suspicious(self) -> dict[Any, float]:
        """For each class that must not be missed, the probability from which an image is shown."""
        found = {}
        for label, share in self.demands.may_miss.items():
            held_out = self._answerer.held_out(self._examples_of(label)).probabilities
            found[label] = acceptance.least_suspicious(
                held_out[:, self._classes.index(label)], share
            )
        return found

    def _too_few_to_miss(self) -> list[str]:
        return [
            f"To miss at most {100 * share:g}% of {label} takes {counted(needed, 'example')} of "
            f"it, and there are {count}. Until then, no answer of another class is accepted."
            for label, share in self.demands.may_miss.items()
            if (count := len(self._examples_of(label))) < (needed := examples_needed(share))
        ]

    def _examples_of(self, label: Any) -> list[str]:
        support = self._answerer.support
        return [support.keys[row] for row in support.rows_in_use if support.labels[row] == label]
