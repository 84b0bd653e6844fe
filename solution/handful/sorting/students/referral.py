"""Decides which images a student must leave to its teacher.

It is conformal prediction, class by class (Sadinle et al. 2019): the student answers only if no
other class is within reach. So a rare class keeps as large a share of its images as a common one.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from handful.core.arrays import Floats
from handful.sorting.predictor.answers import Answers

_CLEARLY_UNFAMILIAR = 0.01
_FAMILIARITY_ERROR = 0.05  # Assumed of the student, where too few images show it.
_STRANGEST = 0.02  # So much of an ordinary pile is referred for being unlike the whole sample.


@dataclass(frozen=True)
class Referral:
    """The limits within which a student answers."""

    reaches: Floats
    """For each class, how far its log-probability may trail the likeliest one's, and count."""
    familiarity: float
    strangeness: float

    @classmethod
    def keeping(
        cls,
        agreement: float,
        teacher: Answers,
        student: Answers,
        strangeness: Floats,
        min_familiarity: float,
    ) -> Self:
        """From held-out images. Each class keeps that share, and so do the unfamiliar images."""
        gaps = _gaps(student)[np.arange(len(strangeness)), teacher.classes]
        reaches = [
            _bound(gaps[teacher.classes == own], agreement, gaps.max())
            for own in range(teacher.probabilities.shape[1])
        ]
        least = max(min_familiarity, _CLEARLY_UNFAMILIAR)
        unfamiliar = student.familiarity[teacher.familiarity < least]
        familiarity = max(least, _bound(unfamiliar, agreement, least + _FAMILIARITY_ERROR))
        return cls(np.array(reaches), familiarity, float(np.quantile(strangeness, 1 - _STRANGEST)))

    def refers(self, student: Answers, strangeness: Floats) -> np.ndarray:
        is_doubtful = (_gaps(student) <= self.reaches).sum(axis=1) > 1
        is_strange = (student.familiarity <= self.familiarity) | (strangeness > self.strangeness)
        return np.asarray(is_doubtful | is_strange)


def _gaps(answers: Answers) -> Floats:
    logs = np.log(answers.probabilities + 1e-30)
    return np.asarray(logs.max(axis=1, keepdims=True) - logs)


def _bound(values: Floats, share: float, otherwise: float) -> float:
    """What a new value stays within with that chance, or `otherwise` if there are too few."""
    rank = math.ceil(share * (len(values) + 1))
    return float(np.sort(values)[rank - 1] if rank <= len(values) else otherwise)
