"""A learner that imitates an ensemble: it learns which images its teacher finds alike.

It matches each image's distribution of similarities within a batch (Passalis and Tefas 2018), and
classifies the base classes too. With no teacher, it is an ordinary classifier.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handful.core.arrays import Floats, Integers, Pixels, gram_of, unit_rows
from handful.core.episodes import Episode
from .base import Setup, Step
from .classifier import ClassifierLearner
from .settings import StudentSettings

Teacher = Callable[[Pixels], Mapping[str, Floats]]
"""Gives each of its members' features."""

_IMAGES_A_STEP, _IMAGES_A_CLASS, _MOST_ASKED = 12, 4, 4000
_RUN, _NEIGHBOURS = 4, 16  # A batch is made of runs, each from among one image's nearest.
_SHARPNESS = 8.0


class StudentLearner(ClassifierLearner):
    """It first asks its teacher about some images, and then trains on those."""

    settings: StudentSettings

    def __init__(self, settings: StudentSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self._teacher: Teacher | None = None
        self._asked: list[tuple[Pixels, Integers, dict[str, Floats]]] = []
        self._asking_end: float | None = None
        self._likeness: Floats | None = None

    def learn_from(self, teacher: Teacher) -> None:
        self._teacher = teacher

    def train(self, episode: Episode, progress: float) -> Step:
        if self._teacher is not None:
            if self._asking_end is None:
                self._asking_end = progress + self.settings.asking * (1 - progress)
            is_due = progress < self._asking_end and len(self._asked) * _IMAGES_A_STEP < _MOST_ASKED
            if (is_due or not self._asked) and self._ask(self._teacher, episode):
                return Step()
            self._stop_asking(progress)
        start = self._asking_end or 0.0
        return super().train(episode, (progress - start) / max(1 - start, 1e-9))

    def draw_batch(self) -> tuple[Pixels, Integers]:
        if (likeness := self._likeness) is None:
            return super().draw_batch()
        centres = self._random.permutation(len(likeness))[: max(2, self.batch_size // _RUN)]
        nearest = np.argsort(-likeness[centres], axis=1)[:, :_NEIGHBOURS]
        self._batch = np.unique(self._random.permuted(nearest, axis=1)[:, :_RUN])
        return self._images[self._batch], self._class_ids[self._batch]

    def loss(self, pixels: Tensor, class_ids: Integers) -> tuple[Tensor, Tensor]:
        loss, features = super().loss(pixels, class_ids)
        if self._likeness is None:
            return loss, features
        theirs = torch.tensor(self._likeness[np.ix_(self._batch, self._batch)], device=self.device)
        vectors = functional.normalize(features - features.mean(0))
        itself = 1e4 * torch.eye(len(vectors), device=self.device)
        wanted = (_SHARPNESS * theirs - itself).softmax(1)
        imitation = functional.cross_entropy(_SHARPNESS * vectors @ vectors.T - itself, wanted)
        return loss + self.settings.imitation * imitation, features

    def _ask(self, teacher: Teacher, episode: Episode) -> bool:
        """False if there is no new image."""
        self.bank.add(episode)
        if batch := self.bank.take_new(_IMAGES_A_STEP, _IMAGES_A_CLASS):
            self._asked.append((*batch, dict(teacher(batch[0]))))
        return batch is not None

    def _stop_asking(self, progress: float) -> None:
        self._teacher, self._asking_end = None, progress
        if self._asked:
            images, class_ids, features = zip(*self._asked, strict=True)
            self._images, self._class_ids = np.concatenate(images), np.concatenate(class_ids)
            members = (np.concatenate([own[name] for own in features]) for name in features[0])
            grams = [gram_of(unit_rows(own - own.mean(axis=0))) for own in members]
            self._likeness, self._asked = np.mean(grams, axis=0, dtype=np.float32), []
