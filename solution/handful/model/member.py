"""Members: trained learners as plain data."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy

from handful.core.arrays import Floats
from handful.core.errors import HandfulError
from handful.methods.heads.readout import Readout
from handful.methods.learners.base import Learner, Setup
from handful.methods.learners.registry import learner_class, settings_class

USUAL_SIDE = 224
"""The most that the size of the examples can be."""
CLOSE_SIDE = 448
"""The side of a square view that needs as much of an image's detail as a close look does."""


@dataclass(frozen=True)
class View:
    """How a member looks at an image: whole and squeezed to a square, unless it says otherwise."""

    side: int | None = None
    """None for the size of the examples, which is all that training shows a learner."""
    patches: int = 0
    """For a close look, in the image's own shape: how many an image of usual size has."""
    patch: int = 0
    """Their side, in pixels."""
    outline: bool = False
    """Whether it sees nothing but the image's width and height."""

    @property
    def is_square(self) -> bool:
        return not (self.patches or self.outline)

    @property
    def detail(self) -> int:
        """The side of a square view that needs as much, or 0 if any image has enough."""
        return CLOSE_SIDE if self.patches else self.side or 0

    @classmethod
    def at(cls, resolution: int) -> "View":
        """For a pretrained encoder. One that can use more than the examples' size gets it."""
        return cls(resolution if resolution > USUAL_SIDE else None)


@dataclass(frozen=True)
class Member:
    """A trained learner's settings, weights and readout, from which it can be rebuilt."""

    kind: str
    settings: dict[str, Any]
    blueprint: dict[str, Any]
    weights: bytes
    """The learner's state, as safetensors."""
    readout: Readout
    view: View = View()

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.weights).hexdigest()

    def rebuild(self, device: str, seed: int = 0) -> Learner:
        learner = build_learner(self.kind, self.settings, Setup(seed, device, self.blueprint))
        self.restore(learner)
        return learner

    def restore(self, learner: Learner) -> None:
        learner.load_state(safetensors.numpy.load(self.weights))


def build_learner(kind: str, settings: dict[str, Any], setup: Setup) -> Learner:
    checked = settings_class(kind).model_validate_json(json.dumps(settings))
    return learner_class(kind)(checked, setup)


def checked_features(embedded: Floats, images: int) -> Floats:
    features = np.asarray(embedded, dtype=np.float32)
    if features.ndim != 2 or len(features) != images or not features.size:
        raise HandfulError(f"embed returned shape {features.shape} for {images} images.")
    if not np.isfinite(features).all():
        raise HandfulError("embed returned NaN or infinity.")
    return features
