"""What a head is given and what it returns.

Heads see only inner products, so their cost does not grow with the features, and joining the
features of several learners is a weighted sum.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ..core.arrays import Floats
from ..core.choices import MODES, Mode
from ..core.settings import Settings

TINY = 1e-9


@dataclass(frozen=True)
class Tasks:
    """E tasks of one shape: S support images of N classes, and Q queries."""

    gram: Floats
    """[E, S + Q, S + Q] inner products of the features, support first."""
    labels: Floats
    """[E, S, N], one-hot."""

    @property
    def support_size(self) -> int:
        return int(self.labels.shape[1])

    @property
    def ways(self) -> int:
        return int(self.labels.shape[2])

    @property
    def class_means(self) -> Floats:
        """[E, S, N] weights that average each class's support."""
        return np.asarray(self.labels / self.labels.sum(axis=1, keepdims=True))

    @property
    def squared_lengths(self) -> Floats:
        return np.asarray(np.einsum("eii->ei", self.gram))

    def centred_on_support(self) -> "Tasks":
        """Centred on the mean of the class means, and scaled to a mean square length of 1."""
        centred = self._centred(self.class_means.mean(axis=2))
        spread = centred.squared_lengths[:, : self.support_size].mean(axis=1)
        return replace(self, gram=centred.gram / np.maximum(spread, TINY)[:, None, None])

    def centred_on_all(self) -> "Tasks":
        return self._centred(np.full(self.gram.shape[:2], 1 / self.gram.shape[1]))

    def unit_length(self) -> "Tasks":
        lengths = np.sqrt(np.maximum(self.squared_lengths, TINY))
        return replace(self, gram=self.gram / lengths[:, :, None] / lengths[:, None, :])

    def _centred(self, weights: Floats) -> "Tasks":
        """Move the origin to a weighted mean of the first images."""
        count = weights.shape[1]
        to_centre = self.gram[:, :, :count] @ weights[:, :, None]
        centre_square = weights[:, None, :] @ to_centre[:, :count]
        return replace(self, gram=self.gram - to_centre - to_centre.mT + centre_square)


class Head(Settings):
    """A head's fields are its settings; it keeps no state."""

    kind: ClassVar[str]
    modes: ClassVar[tuple[Mode, ...]] = MODES
    """The query modes whose assumptions it keeps to."""

    @abstractmethod
    def logits(self, tasks: Tasks, mode: Mode) -> Floats:
        """[E, Q, N], on any scale: calibration comes afterwards."""
