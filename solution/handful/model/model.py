"""The result of meta-training, which the public `Model` wraps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Integers, Pixels
from ..core.choices import Mode
from ..core.errors import HandfulError
from ..ensemble.combiner import Combiner
from ..ensemble.image_sets import Features, ImageSets
from .classifier import Classifier
from .features import FeatureCache, LazyFeatures
from .member import Member


@dataclass(eq=False, repr=False)
class MetaModel:
    """Each query mode's winning combiner, and the members that they need. It works on pixels."""

    members: Mapping[str, Member]
    winners: Mapping[Mode, Combiner]
    history: dict[str, Any]
    portable: Combiner | None = None
    """The best `independent` candidate that can be exported, which may be the winner."""
    events: Sequence[dict[str, Any]] = ()

    def __post_init__(self) -> None:
        self.readouts = {name: member.readout for name, member in self.members.items()}
        self._caches = {name: FeatureCache(name, member) for name, member in self.members.items()}

    def winner(self, mode: Mode) -> Combiner:
        if mode not in self.winners:
            raise HandfulError(f"This model serves {' and '.join(self.winners)}, not {mode}.")
        return self.winners[mode]

    def features(self, images: Pixels, remember: bool = True) -> Features:
        return LazyFeatures(self._caches, images, remember)

    def fit(self, images: Pixels, labels: Integers, mode: Mode) -> Classifier:
        """Fit to one support set. Labels may have gaps, any order and any number of images each."""
        if len(np.unique(labels)) < 2 or len(images) != len(labels):
            raise HandfulError("A support set needs two classes or more, and a label an image.")
        support = ImageSets.whole(self.features(images), len(images))
        return Classifier(self, support, labels[None], mode)
