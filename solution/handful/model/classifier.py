"""The one path from features to probabilities, for `predict`, `evaluate`, hosts and exports."""

from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Floats, Integers, Pixels, softmax
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..ensemble.combiner import Calibration, FittedCombiner
from ..ensemble.image_sets import ImageSets
from ..heads.base import LinearMap
from .calibration import calibrate, typicality_map

if TYPE_CHECKING:
    from .model import MetaModel


class Classifier:
    """A model fitted to E support sets, whose classes have the same sizes in all.

    `labels` is [E, S]. Whatever a mode needs is fitted when it is first asked for.
    """

    def __init__(
        self, model: "MetaModel", support: ImageSets, labels: Integers, mode: Mode
    ) -> None:
        model.winner(mode)  # It refuses a mode that the model does not serve.
        self.model, self.support, self.mode = model, support, mode
        self.classes = np.unique(labels)
        """The label of each column of the probabilities, ascending."""
        self.labels = self.classes.searchsorted(labels)
        self._fitted: dict[Mode, FittedCombiner] = {}

    def fitted(self, mode: Mode) -> FittedCombiner:
        if mode not in self._fitted:
            winner, readouts = self.model.winner(mode), self.model.readouts
            self._fitted[mode] = FittedCombiner(winner, readouts, self.support, self.labels, mode)
        return self._fitted[mode]

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """Each task's, for `independent` mode."""
        winner = self.model.winner("independent")
        return calibrate(winner, self.model.readouts, self.support, self.labels)

    @one_blas_thread()
    def probabilities(self, queries: ImageSets) -> Floats:
        """[E, Q, N]."""
        can_balance = queries.rows.shape[1] % len(self.classes) == 0
        mode = "joint" if self.mode == "balanced" and not can_balance else self.mode
        logits = self.fitted(mode).logits(queries)
        if mode == "independent":
            logits *= np.array([own.sharpness for own in self.calibrations])[:, None, None]
        return softmax(logits)

    def predict_proba(self, images: Pixels) -> Floats:
        """[Q, N] probabilities straight from pixels, where there is one support set."""
        if not len(images):
            return np.zeros((0, len(self.classes)))
        queries = ImageSets.whole(self.model.features(images), len(images))
        return np.asarray(self.probabilities(queries)[0])

    @one_blas_thread()
    def familiarity(self, queries: ImageSets) -> Floats:
        """[E, Q]: about what share of the classes' own images would be less typical of them."""
        joined = self.fitted("independent").joined_queries(queries)
        normals = (NormalDist(c.typicality_mean, c.typicality_spread) for c in self.calibrations)
        rows = zip(normals, self._typicality(joined).max(axis=2), strict=True)
        return np.array([list(map(normal.cdf, row)) for normal, row in rows])

    @cached_property
    def _typicality(self) -> LinearMap:
        return typicality_map(self.fitted("independent").joined_support)
