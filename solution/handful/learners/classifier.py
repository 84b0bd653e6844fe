"""Fine-tuning by ordinary classification of the base classes, with a cosine classifier.

The optional rotation loss asks which quarter turn an image was given (Gidaris et al. 2019).
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..core.arrays import Integers, Pixels, Tensors
from .base import Setup
from .network import COSINE_SCALE, NetworkLearner
from .settings import ClassifierSettings

_ROWS_A_BLOCK = 128
_IMPRINT = 0.2


class ClassifierLearner(NetworkLearner):
    """A learner that trains by classifying base classes, adding each as the stream shows it."""

    settings: ClassifierSettings

    def __init__(self, settings: ClassifierSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self._rows: dict[int, int] = {}

    def load_state(self, state: Tensors) -> None:
        super().load_state(state)
        self._rows = {}

    def snapshot(self) -> Tensors:
        return super().snapshot() | {"classes": np.array(list(self._rows), np.int64)}

    def load_snapshot(self, snapshot: Tensors) -> None:
        super().load_snapshot(snapshot)
        self._rows = {class_id: row for row, class_id in enumerate(snapshot["classes"].tolist())}

    def draw_batch(self) -> tuple[Pixels, Integers]:
        return self.bank.sample(self.batch_size)

    def loss(self, pixels: Tensor, features: Tensor, class_ids: Integers) -> Tensor:
        features = self.encoder.top_features(features)
        known = torch.tensor([c in self._rows for c in class_ids.tolist()], device=self.device)
        rows = [self._rows.setdefault(class_id, len(self._rows)) for class_id in class_ids.tolist()]
        starts = range(0, len(self._rows), _ROWS_A_BLOCK)
        blocks = [self._head(f"classes{start}", _ROWS_A_BLOCK, features) for start in starts]
        weights = functional.normalize(torch.cat(blocks)[: len(self._rows)])
        targets = torch.tensor(rows, device=self.device)
        losses = functional.cross_entropy(
            COSINE_SCALE * features @ weights.T, targets, reduction="none"
        )
        # A class met for the first time has no weights yet to be right or wrong about.
        loss = (losses * known).mean()
        _imprint(blocks, rows, features.detach())
        if self.settings.rotation_loss:
            loss = loss + self.settings.rotation_loss * self._rotation_loss(pixels)
        return loss

    def _head(self, name: str, rows: int, features: Tensor) -> Tensor:
        if name not in self.optimiser.heads:
            self.optimiser.add_head(name, features.new_zeros(rows, features.shape[1]))
        return self.optimiser.heads[name]

    def _rotation_loss(self, pixels: Tensor) -> Tensor:
        # Turned copies are not classified, since a turned character may be another class.
        originals = pixels[: max(1, len(pixels) // 8)]
        turned = torch.cat([originals.rot90(turns, (2, 3)) for turns in range(4)])
        features = self.encoder.top_features(self.encoder(turned))
        weights = self._head("rotations", 4, features)
        turns = torch.arange(4, device=self.device).repeat_interleave(len(originals))
        return functional.cross_entropy(COSINE_SCALE * features @ weights.T, turns)


@torch.no_grad()
def _imprint(blocks: list[Tensor], rows: list[int], features: Tensor) -> None:
    """Pull each class's weights towards its features, which a short run's gradients cannot."""
    for row, feature in zip(rows, features, strict=True):
        weights = blocks[row // _ROWS_A_BLOCK][row % _ROWS_A_BLOCK]
        weights.copy_(functional.normalize(weights.lerp(feature, _IMPRINT), dim=0))
