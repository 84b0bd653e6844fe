"""Guesses a whole pile's classes quickly enough to follow each new label.

It is the joined ridge head, fitted to a bounded choice of the labelled images and to a sample of
the others, which self-training labels. Being linear, it answers the rest in one product.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Integers, gram_of, one_hot, softmax
from ..core.blas import one_blas_thread
from ..ensemble.image_sets import ImageSets
from ..heads.base import SupportSets, split_gram
from ..heads.ridge import Ridge
from ..heads.self_training import SelfTraining
from ..model.calibration import sharpness_factors, typicality_map
from ..model.classifier import Classifier
from ..model.model import MetaModel
from ..validation.folds import taking_turns
from .feature_table import FeatureTable

UNLABELLED = -1
# Fitting costs the cube of the number of images.
_MOST_WEIGHED, _MOST_LABELLED, _MOST_FITTED = 200, 500, 800
_SCALE = 10.0
_TRUST = 0.25  # Of the self-trained answer in a probability, against that from the labels alone.
_LEAST_BACKING = 0.1  # Of a self-trained class's probability, against the likeliest one's.
_FEWEST_TO_JUDGE = 3  # Examples of a class. Without one of fewer, the class is hardly there.


@dataclass(frozen=True)
class Guesses:
    """An answer for each row of a table. A labelled row is answered without its own label."""

    classes: Integers
    confidence: Floats
    doubt: Floats
    """From 0 to 1, where the two likeliest classes are tied."""
    typicality: Floats
    """How well it fits its best class, on a scale that serves only to rank."""
    agreement: Floats
    """The probability of a row's own label. NaN if it has none, or its class is too small."""
    shares: Floats
    """How much each column of the table counts in comparing two images."""


@one_blas_thread()
def guess_pile(
    model: MetaModel, table: FeatureTable, labels: Integers, agreement: Floats, seen: Integers
) -> Guesses:
    """Answer the table's first rows.

    Args:
        labels: Each row's class, from 0 with no gaps, or `UNLABELLED`. There must be two classes.
        agreement: Each row's from the last guesses, or NaN. Surprising labels are fitted first.
        seen: The rows that the model was fine-tuned on, which cannot calibrate it.
    """
    ways, luck = int(labels.max()) + 1, np.random.default_rng(0).random(len(labels))
    given, others = (np.flatnonzero(own) for own in (labels != UNLABELLED, labels == UNLABELLED))
    shares = _shares(model, table, labels, _in_turns(given, labels, luck, _MOST_WEIGHED))
    examples = _most_telling(given, labels, luck, agreement)
    others = others[luck[others].argsort()[: max(0, _MOST_FITTED - len(examples))]]
    rows, roots = np.concatenate([examples, others]), np.sqrt(shares)
    vectors = table.vectors(rows) * roots
    gram = gram_of(vectors, np.float32)[None].astype(np.float64)
    support, pile = split_gram(gram, one_hot(labels[examples], ways)[None])
    soft = softmax(SelfTraining().fit(support)(pile))
    everything = SupportSets(gram, np.hstack([support.labels, soft]))

    maps = Ridge().fit(everything), Ridge().fit(support), typicality_map(support)
    weights = [vectors[: own.weights.shape[1]].T @ own.weights[0] for own in maps]
    products = np.hsplit(table.times(np.hstack(weights) * roots[:, None], len(labels)), len(maps))
    together, alone, typical = (x + own.bias[0] for x, own in zip(products, maps, strict=True))
    together[rows], alone[examples] = Ridge().left_out(everything)[0], Ridge().left_out(support)[0]

    judged = (labels != UNLABELLED) & (np.bincount(labels + 1)[labels + 1] >= _FEWEST_TO_JUDGE)
    witnesses = np.setdiff1d(np.flatnonzero(judged), seen)
    witnesses = witnesses[luck[witnesses].argsort()[:_MOST_WEIGHED]]
    factor = sharpness_factors(_SCALE * alone[None, witnesses], labels[None, witnesses])[0]
    # Self-training picks the better class, but is too sure of it, having taught itself.
    probabilities = softmax(_SCALE * factor * (_TRUST * together + (1 - _TRUST) * alone))
    places, classes = np.arange(len(labels)), together.argmax(axis=1)
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    is_outvoted = probabilities[places, classes] < _LEAST_BACKING * first
    classes[is_outvoted] = probabilities[is_outvoted].argmax(axis=1)
    own = np.where(judged, probabilities[places, labels], np.nan)
    sure = probabilities[places, classes]
    return Guesses(classes, sure, 1 - first + second, typical.max(axis=1), own, shares)


def _in_turns(rows: Integers, labels: Integers, keys: Floats, most: int) -> Integers:
    """Up to `most` of the rows, and one of every class: each class in turn gives its lowest key."""
    ordered = rows[keys[rows].argsort(kind="stable")]
    return ordered[taking_turns(labels[ordered])][: max(most, len(np.unique(labels[rows])))]


def _most_telling(rows: Integers, labels: Integers, luck: Floats, agreement: Floats) -> Integers:
    """Half are those that the last guesses got most wrong, so that a correction always counts."""
    surprising = _in_turns(rows, labels, np.nan_to_num(agreement), _MOST_LABELLED // 2)
    keys = np.where(np.isin(np.arange(len(luck)), surprising), -1, luck)
    return _in_turns(rows, labels, keys, _MOST_LABELLED)


def _shares(model: MetaModel, table: FeatureTable, labels: Integers, rows: Integers) -> Floats:
    support = ImageSets.whole(table.features(rows), len(rows))
    fitted = Classifier(model, support, labels[None, rows], "independent").fitted("independent")
    return table.joined({name: fitted.column_shares(name) for name in fitted.combiner.members})
