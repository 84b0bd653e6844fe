"""The one path from features to probabilities, for `predict`, `evaluate`, hosts and exports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from handful.core.arrays import Floats, Integers, Pixels, softmax
from handful.core.choices import Mode
from handful.core.errors import HandfulError
from handful.core.threads import lazy, one_blas_thread
from handful.methods.ensemble.combiner import Calibration, Combiner
from handful.methods.ensemble.fitted import FittedCombiner, Unlabelled
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.validation.folds import splits
from .calibration import HeldOut, calibrate, even_splits, typicality_of
from .model import MetaModel

_MOST_A_FOLD = 1000  # Unlabelled images. Twice as many take five times as long, and add a point.


@dataclass(eq=False, repr=False)
class Classifier:
    """A model fitted to E support sets, whose classes have the same sizes in all.

    Whatever a mode needs is fitted when it is first asked for.
    """

    model: MetaModel
    support: ImageSets
    labels: Integers
    """[E, S], with any values."""
    mode: Mode
    folds: Integers | None = None
    """[S]: each example's fold, if members were fine-tuned on this one support set."""
    unlabelled: Unlabelled | None = None
    """A pile, from which `independent` mode learns too."""

    def __post_init__(self) -> None:
        self.classes = np.unique(self.labels)
        """The label of each column of the probabilities, ascending."""
        self.columns = self.classes.searchsorted(self.labels)
        self._fitted: dict[Mode, FittedCombiner] = {}

    @classmethod
    def of_task(cls, model: MetaModel, images: Pixels, labels: Integers, mode: Mode) -> Self:
        """For one support set. Labels may have gaps, any order and any number of images each."""
        if len(np.unique(labels)) < 2 or len(images) != len(labels):
            raise HandfulError("A support set needs two classes or more, and a label an image.")
        model.winner(mode)  # It refuses a mode that the model does not serve.
        return cls(model, ImageSets.whole(model.features(images), len(images)), labels[None], mode)

    @lazy
    def combiner(self) -> Combiner:
        """The one that answers each image alone."""
        return self.model.taught if self.unlabelled else self.model.alone

    def fitted(self, mode: Mode = "independent") -> FittedCombiner:
        if mode not in self._fitted:
            alone = mode == "independent"  # The other modes learn from their queries instead.
            combiner = self.combiner if alone else self.model.winner(mode)
            task = self.support, self.columns, mode, self.unlabelled if alone else None
            self._fitted[mode] = FittedCombiner(combiner, self.model.readouts, *task)
        return self._fitted[mode]

    def cross_validate(self, folds: Integers | None) -> Iterator[HeldOut]:
        """Each fold, with all that `independent` mode fits fitted again without it.

        With no `folds`, enough are dealt evenly to calibrate on.
        """
        winner, support, columns = self.combiner, self.support, self.columns
        if folds is None:
            parts = even_splits(columns, support.sort_keys(winner.members[0]))
        else:
            parts = ((n, kept[None], held[None]) for n, kept, held in splits(columns[0], folds))
        if pile := self.unlabelled:
            pile = pile._replace(rows=pile.rows[:_MOST_A_FOLD])
        for fold, kept, held in parts:
            if (combiner := winner.without_knowledge_of(fold)).members:
                known, truth = (np.take_along_axis(columns, x, axis=1) for x in (kept, held))
                task = support.take(kept), known
                fitted = FittedCombiner(combiner, self.model.readouts, *task, "independent", pile)
                yield HeldOut(fitted, known, held, support.take(held), truth)

    @lazy
    def calibrations(self) -> list[Calibration]:
        """Each task's, for `independent` mode."""
        logits = None
        if (pile := self.unlabelled) and pile.is_discounted:
            logits = self.fitted().logits(self.support.at(pile.rows[None]))
        return calibrate(self.combiner, self.columns, self.cross_validate(self.folds), logits)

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
        normals = (NormalDist(c.typicality_mean, c.typicality_spread) for c in self.calibrations)
        rows = zip(normals, self._typicality(queries).tolist(), strict=True)
        return np.array([list(map(normal.cdf, row)) for normal, row in rows])

    @lazy
    def _typicality(self) -> Callable[[ImageSets], Floats]:
        return typicality_of(self.fitted())
