"""The one path from features to probabilities, for `predict`, `evaluate`, hosts and exports."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from ..core.arrays import Floats, Integers, Pixels, softmax
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..ensemble.combiner import Calibration
from ..ensemble.fitted import FittedCombiner
from ..ensemble.image_sets import ImageSets
from ..heads.base import LinearMap
from ..validation.folds import splits
from .calibration import HeldOut, calibrate, even_splits, typicality_map

if TYPE_CHECKING:
    from .model import MetaModel


@dataclass(eq=False, repr=False)
class Classifier:
    """A model fitted to E support sets, whose classes have the same sizes in all.

    Whatever a mode needs is fitted when it is first asked for.
    """

    model: "MetaModel"
    support: ImageSets
    labels: Integers
    """[E, S], with any values."""
    mode: Mode
    folds: Integers | None = None
    """[S]: each example's fold, if members were fine-tuned on this one support set."""
    unlabelled: Integers | None = None
    """[E, U] rows of the support's table, from which `independent` mode learns too."""

    def __post_init__(self) -> None:
        self.model.winner(self.mode)  # It refuses a mode that the model does not serve.
        self.classes = np.unique(self.labels)
        """The label of each column of the probabilities, ascending."""
        self.columns = self.classes.searchsorted(self.labels)
        self._fitted: dict[Mode, FittedCombiner] = {}

    def fitted(self, mode: Mode) -> FittedCombiner:
        if mode not in self._fitted:
            # The other modes learn from their queries, which are likely to be those same images.
            pile = self.unlabelled if mode == "independent" else None
            task = self.support, self.columns, mode, pile
            self._fitted[mode] = FittedCombiner(self.model.winner(mode), self.model.readouts, *task)
        return self._fitted[mode]

    def cross_validate(self, folds: Integers | None) -> Iterator[HeldOut]:
        """Each fold, with all that `independent` mode fits fitted again without it.

        With no `folds`, enough are dealt evenly to calibrate on.
        """
        winner, support, columns = self.model.winner("independent"), self.support, self.columns
        if folds is None:
            parts = even_splits(columns, support.sort_keys(winner.members[0]))
        else:
            parts = (
                (fold, kept[None], held[None]) for fold, kept, held in splits(columns[0], folds)
            )
        for fold, kept, held in parts:
            if (combiner := winner.without_knowledge_of(fold)).members:
                known, truth = (np.take_along_axis(columns, x, axis=1) for x in (kept, held))
                task = support.take(kept), known
                fitted = FittedCombiner(
                    combiner, self.model.readouts, *task, "independent", self.unlabelled
                )
                yield HeldOut(fitted, known, held, support.take(held), truth)

    @cached_property
    def calibrations(self) -> list[Calibration]:
        """Each task's, for `independent` mode."""
        winner = self.model.winner("independent")
        return calibrate(winner, self.columns, self.cross_validate(self.folds))

    @one_blas_thread()
    def probabilities(self, queries: ImageSets, mode: Mode | None = None) -> Floats:
        """[E, Q, N], in its own mode unless another is given."""
        mode = mode or self.mode
        can_balance = queries.rows.shape[1] % len(self.classes) == 0
        mode = "joint" if mode == "balanced" and not can_balance else mode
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
