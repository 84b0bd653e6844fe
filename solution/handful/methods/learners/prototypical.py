"""Episodic training of a prototypical network (Snell et al. 2017).

Episodes are redrawn from the bank with more ways than a host gives, which trains better.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from handful.core.arrays import Integers, Pixels
from handful.methods.encoders.base import join_parts
from .network import COSINE_SCALE, NetworkLearner
from .settings import PrototypicalSettings


class PrototypicalLearner(NetworkLearner):
    """A learner that trains by classifying each image by its nearest class prototype."""

    settings: PrototypicalSettings

    def draw_batch(self) -> tuple[Pixels, Integers]:
        return self.bank.sample(self.batch_size, self.settings.images_a_class)

    def loss(self, pixels: Tensor, class_ids: Integers) -> tuple[Tensor, Tensor]:
        """Leave-one-out: every image is a query, and the batch's other images are its support."""
        parts = self.encoder.parts(pixels)
        features = join_parts(self.encoder.top_parts(parts))
        labels = torch.tensor(np.unique(class_ids, return_inverse=True)[1], device=self.device)
        members = functional.one_hot(labels, len(set(class_ids.tolist()))).float()
        totals = members.T @ features
        own = (features * functional.normalize(totals[labels] - features)).sum(1, keepdim=True)
        cosines = torch.where(members.bool(), own, features @ functional.normalize(totals).T)
        return functional.cross_entropy(COSINE_SCALE * cosines, labels), join_parts(parts)
