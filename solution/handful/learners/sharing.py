"""Embeds for several learners at once, running the stages that they have in common only once."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Floats, Pixels
from ..encoders.base import Splittable
from ..encoders.passes import in_passes
from .base import Learner
from .network import NetworkLearner


class SharedTrunk:
    """For learners of one architecture, resolution and precision. `depth` may turn out to be 0."""

    def __init__(self, learners: Sequence[Learner]) -> None:
        self._learners = [learner for learner in learners if isinstance(learner, NetworkLearner)]
        encoders = [learner.encoder for learner in self._learners]
        networks = [e.network for e in encoders if isinstance(e.network, Splittable)]
        self.depth = min(e.unread_stages for e in encoders) if len(networks) == len(learners) else 0
        while self.depth and not _same_trunks(networks, self.depth):
            self.depth -= 1

    def embed(self, images: Pixels) -> list[Floats]:
        first = self._learners[0]
        widths: list[int] = []
        encoders = [learner.encoder.eval() for learner in self._learners]

        @torch.no_grad()
        def compute(part: Pixels) -> Tensor:
            trunk = first.encoder.trunk(first.pixels(part), self.depth)
            features = [encoder.after_trunk(trunk, self.depth) for encoder in encoders]
            widths[:] = [own.shape[1] for own in features]
            return torch.cat(features, dim=1)

        joined = in_passes(compute, images, first.resolution, first.device)
        return np.split(joined, np.cumsum(widths)[:-1], axis=1)


def _same_trunks(networks: Sequence[Splittable], depth: int) -> bool:
    first, *others = (network.trunk_weights(depth) for network in networks)
    return all(all(map(torch.equal, first, other)) for other in others)
