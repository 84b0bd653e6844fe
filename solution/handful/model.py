"""A meta-trained model, and the predictor that it gives for a support set."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from .arrays import Floats, Integers, Mode, Pixels, one_hot
from .ensemble.combiner import Combiner
from .ensemble.examiner import gram_of
from .episodes import image_key
from .errors import HandfulError
from .heads.base import Tasks
from .heads.readout import project
from .learners.base import Learner
from .member import Member, checked_features
from .runtime.placement import detect_hardware

_CACHE_BYTES = 128 << 20
_INDEPENDENT_CHUNK = 512


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


class Model:
    """The members that some mode's winner needs. Each is built on first use."""

    def __init__(
        self,
        members: Mapping[str, Member],
        winners: Mapping[Mode, Combiner],
        history: dict[str, Any],
    ) -> None:
        self.members, self.winners, self.history = members, winners, history
        self._embedders = {name: _Embedder(name, member) for name, member in members.items()}

    def fit(self, images: Pixels, labels: Integers, mode: Mode) -> "Predictor":
        """Labels may have gaps, any order and any number of images each."""
        if mode not in self.winners:
            raise HandfulError(f"This model serves {' and '.join(self.winners)}, not {mode}.")
        classes, dense = np.unique(labels, return_inverse=True)
        if len(classes) < 2 or len(images) != len(labels):
            raise HandfulError("A support set needs two classes or more, and a label an image.")
        return Predictor(self, mode, classes, images, one_hot(dense, len(classes)))

    def features(self, member: str, images: Pixels) -> Floats:
        return self._embedders[member](images)


@dataclass(frozen=True)
class Predictor:
    model: Model
    mode: Mode
    classes: Integers
    """The label of each column of `predict_proba`, ascending."""
    support: Pixels
    labels: Floats

    def predict_proba(self, images: Pixels) -> Floats:
        mode = self.mode
        if mode == "balanced" and len(images) % len(self.classes):
            mode = "joint"  # These queries cannot be balanced.
        size = _INDEPENDENT_CHUNK if mode == "independent" else max(1, len(images))
        chunks = [np.zeros((0, len(self.classes)))]
        for start in range(0, len(images), size):
            opinions = _LiveOpinions(self, images[start : start + size], mode)
            # These matrices are small, and idle BLAS threads would spin against torch's.
            with _thread_pools().limit(limits=1):
                scores = self.model.winners[mode].log_probabilities(opinions, mode)
            chunks.append(np.exp(scores[0]))
        return np.concatenate(chunks)


@dataclass(frozen=True)
class _LiveOpinions:
    predictor: Predictor
    queries: Pixels
    mode: Mode

    def tasks(self, member: str) -> Tasks:
        model, support = self.predictor.model, self.predictor.support
        features = [model.features(member, images) for images in (support, self.queries)]
        return Tasks(gram_of(np.concatenate(features))[None], self.predictor.labels[None])

    def scores(self, member: str) -> Floats:
        readout = self.predictor.model.members[member].readout
        return readout.log_probabilities(self.tasks(member), self.mode)


class _Embedder:
    """A member's projected features, cached by image content: tasks repeat their images."""

    def __init__(self, name: str, member: Member) -> None:
        self._name, self._member = name, member
        self._cache: OrderedDict[bytes, Floats] = OrderedDict()

    @cached_property
    def _learner(self) -> Learner:
        return self._member.revive(detect_hardware().device)

    def __call__(self, images: Pixels) -> Floats:
        keys = [image_key(image) for image in images]
        new = {key: place for place, key in enumerate(keys) if key not in self._cache}
        if new:
            try:
                features = checked_features(self._learner, images[list(new.values())])
            except HandfulError as error:
                raise HandfulError(f"{self._name}: {error}") from error
            rows = project(features, self._member.readout.metric)
            self._cache.update(zip(new, map(np.copy, rows), strict=True))
        result = np.stack([self._cache[key] for key in keys])
        for key in keys:
            self._cache.move_to_end(key)
        while len(self._cache) * result[0].nbytes > _CACHE_BYTES:
            self._cache.popitem(last=False)
        return result
