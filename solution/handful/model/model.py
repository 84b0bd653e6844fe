"""A meta-trained model, and what it makes of one support set. Both work on pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Floats, Integers, Pixels, gram_of, one_hot
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..ensemble.combiner import Combiner
from ..heads.base import Tasks
from ..heads.readout import Readout
from .calibration import Judge, make_judge
from .classifier import Features
from .features import FeatureCache, LazyFeatures
from .member import Member


class MetaModel:
    """The members that some mode's winner needs. Each is built on first use."""

    def __init__(
        self,
        members: Mapping[str, Member],
        winners: Mapping[Mode, Combiner],
        history: dict[str, Any],
        portable: Combiner | None = None,
        events: Sequence[dict[str, Any]] = (),
    ) -> None:
        self.members, self.winners, self.portable = members, winners, portable
        self.history, self.events = history, events
        self.readouts = {name: member.readout for name, member in members.items()}
        self._caches = {name: FeatureCache(name, member) for name, member in members.items()}

    def winner(self, mode: Mode) -> Combiner:
        if mode not in self.winners:
            raise HandfulError(f"This model serves {' and '.join(self.winners)}, not {mode}.")
        return self.winners[mode]

    def features(self, images: Pixels, remember: bool = True) -> Features:
        return LazyFeatures(self._caches, images, remember)

    def fit(self, images: Pixels, labels: Integers, mode: Mode) -> "Adapted":
        """Labels may have gaps, any order and any number of images each."""
        self.winner(mode)
        classes, dense = np.unique(labels, return_inverse=True)
        if len(classes) < 2 or len(images) != len(labels):
            raise HandfulError("A support set needs two classes or more, and a label an image.")
        return Adapted(self, mode, classes, self.features(images), dense)


@dataclass(frozen=True)
class Adapted:
    model: MetaModel
    mode: Mode
    classes: Integers
    """The label of each column of `predict_proba`, ascending."""
    support: Features
    labels: Integers
    """The column of each support image."""

    @cached_property
    def judge(self) -> Judge:
        winner = self.model.winner("independent")
        return make_judge(winner, self.model.readouts, self.support, self.labels)

    def predict_proba(self, images: Pixels) -> Floats:
        if not len(images):
            return np.zeros((0, len(self.classes)))
        return self.probabilities(self.model.features(images), len(images), self.mode)

    def probabilities(self, queries: Features, count: int, mode: Mode) -> Floats:
        with one_blas_thread():
            if mode == "independent":
                return self.judge.probabilities(queries)
            if count % len(self.classes):
                mode = "joint"  # These queries cannot be balanced.
            winner = self.model.winner(mode)
            labels = one_hot(self.labels, len(self.classes))[None]
            tasks = {
                name: Tasks(gram_of(np.vstack([self.support[name], queries[name]]))[None], labels)
                for name in winner.members
            }
            opinions = FreshOpinions(tasks, self.model.readouts, mode)
            return np.asarray(np.exp(winner.log_probabilities(opinions, mode)[0]))


@dataclass(frozen=True)
class FreshOpinions:
    """Worked out from each member's tasks, with no score table."""

    by_member: Mapping[str, Tasks]
    readouts: Mapping[str, Readout]
    mode: Mode

    def tasks(self, member: str) -> Tasks:
        return self.by_member[member]

    def scores(self, member: str) -> Floats:
        return self.readouts[member].log_probabilities(self.by_member[member], self.mode)
