"""The one path from features to probabilities, for `predict`, `evaluate`, hosts and exports."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap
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
from handful.methods.validation.folds import deal_folds, splits
from .calibration import HeldOut, Trials, calibrate, even_splits, prior_calibration, typicality_of
from .model import MetaModel

_MOST_A_FOLD = 1000  # Unlabelled images. Twice as many take five times as long, and add a point.
_MOST_FOLDS, _FEWEST_FOLDS = 10, 4
_MANY_IMAGES = 1000  # A fit takes seconds, and a quarter fewer examples change it little.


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
    groups: Integers | None = None
    """[S]: examples of one support set that have the same number are held out together."""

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

    @property
    def is_taught(self) -> bool:
        return self.unlabelled is not None and not self.unlabelled.by_soft_labels

    @lazy
    def trials(self) -> Trials:
        """The cross-validation of one support set, in which every example that can be is tested."""
        most = _MOST_FOLDS if self.columns.shape[1] <= _MANY_IMAGES else _FEWEST_FOLDS
        return self._cross_validated(self._splits(self.dealt(most)))

    def dealt(self, most: int) -> Integers:
        """Each example's fold: its own, or else one of at `most` so many."""
        if self.folds is not None:
            return self.folds
        labels = self.columns[0]
        groups = np.arange(len(labels)) if self.groups is None else self.groups
        keys = self.support.sort_keys(min(self.support.features))[0]
        return deal_folds(labels, groups, keys, min(np.bincount(labels).max(), most))

    @one_blas_thread()
    def logits_without(self, folds: Integers, queries: ImageSets) -> dict[int, Floats]:
        """By fold, the calibrated logits [Q, N] that it would give had it never seen that one."""
        fits = ((own[0], self._without(*own)) for own in self._splits(folds))
        sharpness = self.calibrations[0].sharpness
        return {fold: sharpness * own.fitted.logits(queries)[0] for fold, own in fits if own}

    def _splits(self, folds: Integers) -> Iterator[tuple[int, Integers, Integers]]:
        return ((n, kept[None], held[None]) for n, kept, held in splits(self.columns[0], folds))

    @lazy
    def calibrations(self) -> list[Calibration]:
        """Each task's, for `independent` mode."""
        if self.is_taught or self.folds is not None or self.groups is not None:
            trials = self.trials
        else:  # Fewer will do, and all tasks can share them.
            keys = self.support.sort_keys(self.combiner.members[0])
            trials = self._cross_validated(even_splits(self.columns, keys))
        return calibrate(self.combiner, self.columns, trials, self.is_taught)

    @one_blas_thread()
    def _cross_validated(self, parts: Iterable[tuple[int, Integers, Integers]]) -> Trials:
        return Trials.of(self.combiner, self.columns, filter(None, starmap(self._without, parts)))

    def _without(self, fold: int, kept: Integers, held: Integers) -> HeldOut | None:
        """All that `independent` mode fits, fitted again without a fold."""
        combiner, support = self.combiner.without_knowledge_of(fold), self.support
        if not combiner.members:
            return None
        if (pile := self.unlabelled) and pile.lesson is not None:
            lesson = pile.lesson[1 + fold, None, :_MOST_A_FOLD]
            pile = pile._replace(rows=pile.rows[:_MOST_A_FOLD], lesson=lesson)
        elif pile:  # A pile's own images are what is answered, so these join it.
            joining = support.take(held).rows[0, : held.size * self.is_taught]
            pile = pile._replace(rows=np.append(pile.rows[:_MOST_A_FOLD], joining), allowed=None)
        known, truth = (np.take_along_axis(self.columns, x, axis=1) for x in (kept, held))
        task = support.take(kept), known
        fitted = FittedCombiner(combiner, self.model.readouts, *task, "independent", pile)
        return HeldOut(fitted, known, held, support.take(held), truth)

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

    def held_out(self) -> tuple[Floats, Floats]:
        """The calibrated probabilities and the familiarity of each of the `trials`."""
        trials, own = self.trials, self.calibrations[0]
        prior = prior_calibration(self.combiner, self.columns[0])
        normal = NormalDist(own.typicality_mean - prior.typicality_mean, own.typicality_spread)
        familiarity = np.array(list(map(normal.cdf, trials.surprises[0].tolist())))
        return softmax(own.sharpness / prior.sharpness * trials.logits[0]), familiarity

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
