"""A tuned finder's second look: it classifies the crop around each peak, to move its height."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from handful.core.arrays import Floats, Integers, Pixels
from handful.methods.ensemble.image_sets import Features, ImageSets
from handful.model.classifier import Classifier
from handful.model.model import MetaModel

SIDE = 70
# Each of these was chosen on development draws of blood smears.
_CONTEXT = 1.6  # A crop's side, in usual sides of its class.
_MOST_STRENGTH, _HALF_TRUST = 2.4, 60  # A class with that many marks gets half of it.


def crops_at(pixels: Pixels, centres: Floats, size: Floats, patch: int) -> Pixels:
    """Around those places of a frame, for a class of that usual `size`. Both are in patches."""
    image, half = Image.fromarray(pixels), _CONTEXT * patch * float(size.max()) / 2
    edges = np.hstack([centres[:, ::-1] * patch - half, centres[:, ::-1] * patch + half]).round()
    crops = [image.crop(tuple(own)).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for own in edges]
    return np.array(crops, np.uint8).reshape(-1, SIDE, SIDE, 3)


def strength_for(marks: int) -> float:
    return _MOST_STRENGTH * marks / (marks + _HALF_TRUST)


@dataclass(frozen=True)
class SecondLook:
    """The tuned model, and its features of the crops that it learnt from."""

    model: MetaModel
    features: Features
    labels: Integers
    """Twice the number of the peak's class, and 1 more if the peak was right."""
    folds: Integers
    strengths: Floats
    """For each class, the logarithm of the most by which one peak can gain on another."""

    def reach(self, label: int) -> float:
        """The most that a height can be multiplied by."""
        return math.exp(self.strengths[label] / 2)

    def factors(self, crops: Pixels, label: int) -> Floats:
        """What multiplies the height of each of a class's peaks."""
        if not (len(crops) and self.strengths[label]):
            return np.ones(len(crops))
        queries = ImageSets.whole(self.model.features(crops, remember=False), len(crops))
        return self._factors(self._classifier.probabilities(queries)[0], label)

    def held_out(self, label: int) -> Floats:
        """The `factors` of the crops that it learnt from, each from a fit without its fold."""
        factors = np.ones(len(self.labels))
        if self.strengths[label]:
            places, rows = self._classifier.trials.places[0], self._classifier.held_out()[0]
            factors[places] = self._factors(rows, label)
        return factors

    def _factors(self, probabilities: Floats, label: int) -> Floats:
        columns = self._classifier.classes.searchsorted([2 * label, 2 * label + 1])
        wrong, right = probabilities[:, columns].T + np.finfo(np.float32).tiny
        return np.asarray(np.exp(self.strengths[label] * (right / (right + wrong) - 0.5)))

    @cached_property
    def _classifier(self) -> Classifier:
        support = ImageSets.whole(self.features)
        return Classifier(self.model, support, self.labels[None], "independent", self.folds)
