"""How well calibrated a model is, and how well it tells images of other classes."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.metrics import roc_auc_score

from handful.methods.ensemble.image_sets import ImageSets
from handful.model.classifier import Classifier
from handful.model.model import MetaModel
from handful_data.sampler import Task

_BINS = 15


@dataclass(frozen=True)
class Confidence:
    calibration_error: float
    familiarity_auroc: float
    top_probability_auroc: float
    """Both over all tasks at once, so that one threshold has to serve them all."""
    known_rejected: float
    unknown_rejected: float


def measure_confidence(model: MetaModel, tasks: Iterable[Task], threshold: float) -> Confidence:
    """A task's unknown images are the next task's queries of other classes."""
    known, familiarity, top, right = [], [], [], []
    for task, following in pairwise(tasks):
        other = ~np.isin(following.class_ids[following.query_labels], task.class_ids)
        images = np.concatenate([task.query_images, following.query_images[other]])
        queries = ImageSets.whole(model.features(images), len(images))
        classifier = Classifier.of_task(
            model, task.support_images, task.support_labels, "independent"
        )
        probabilities = classifier.probabilities(queries)[0]
        familiarity += list(classifier.familiarity(queries)[0])
        known += [True] * len(task.query_labels) + [False] * other.sum()
        top += list(probabilities.max(axis=1))
        right += list(probabilities[: len(task.query_labels)].argmax(axis=1) == task.query_labels)
    is_known, rejected = np.array(known), np.array(familiarity) < threshold
    confidence = np.array(top)[is_known]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return Confidence(
        np.abs(np.bincount(bins, confidence - np.array(right))).sum() / len(right),
        roc_auc_score(known, familiarity),
        roc_auc_score(known, top),
        rejected[is_known].mean(),
        rejected[~is_known].mean(),
    )
