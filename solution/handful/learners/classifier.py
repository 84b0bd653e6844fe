"""Fine-tuning by ordinary classification of the base classes, with a cosine classifier.

The optional rotation loss asks which quarter turn an image was given (Gidaris et al. 2019).
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..arrays import Integers, Pixels, Tensors
from .base import Setup
from .network import COSINE_SCALE, NetworkLearner
from .settings import ClassifierSettings

_HEAD_LEARNING_RATE = 2e-3
_ROWS_A_BLOCK = 128
_IMPRINT = 0.2


class ClassifierLearner(NetworkLearner):
    """A stream does not say how many classes it has, so the classifier grows as they appear."""

    settings: ClassifierSettings

    def __init__(self, settings: ClassifierSettings, setup: Setup) -> None:
        super().__init__(settings, setup)
        self._forget_heads()

    def load_state(self, state: Tensors) -> None:
        super().load_state(state)
        self._forget_heads()

    def _forget_heads(self) -> None:
        self._rows: dict[int, int] = {}
        self._blocks: list[Tensor] = []
        self._rotations: Tensor | None = None

    def draw_batch(self) -> tuple[Pixels, Integers]:
        return self.bank.sample(self.settings.batch_size)

    def loss(self, pixels: Tensor, features: Tensor, class_ids: Integers) -> Tensor:
        features = self.encoder.top_features(features)
        known = torch.tensor([c in self._rows for c in class_ids.tolist()], device=self.device)
        rows = [self._row(class_id, features) for class_id in class_ids.tolist()]
        weights = functional.normalize(torch.cat(self._blocks)[: len(self._rows)])
        targets = torch.tensor(rows, device=self.device)
        losses = functional.cross_entropy(
            COSINE_SCALE * features @ weights.T, targets, reduction="none"
        )
        # A class met for the first time has no weights yet to be right or wrong about.
        loss = (losses * known).mean()
        self._imprint(rows, features.detach())
        if self.settings.rotation_loss:
            loss = loss + self.settings.rotation_loss * self._rotation_loss(pixels)
        return loss

    def _row(self, class_id: int, features: Tensor) -> int:
        row = self._rows.setdefault(class_id, len(self._rows))
        if row == len(self._blocks) * _ROWS_A_BLOCK:
            self._blocks.append(self._new_head(_ROWS_A_BLOCK, features))
        return row

    def _new_head(self, rows: int, features: Tensor) -> Tensor:
        weights = nn.Parameter(features.new_zeros(rows, features.shape[1]))
        self.optimizer.add_param_group({"params": [weights], "peak": _HEAD_LEARNING_RATE})
        return weights

    def _imprint(self, rows: list[int], features: Tensor) -> None:
        """Pull each class's weights towards its images: a short run has too few steps to."""
        with torch.no_grad():
            for row, feature in zip(rows, features, strict=True):
                weights = self._blocks[row // _ROWS_A_BLOCK][row % _ROWS_A_BLOCK]
                weights.copy_(functional.normalize(weights.lerp(feature, _IMPRINT), dim=0))

    def _rotation_loss(self, pixels: Tensor) -> Tensor:
        # Turned copies are not classified, since a turned character may be another class.
        originals = pixels[: max(1, len(pixels) // 8)]
        turned = torch.cat([originals.rot90(turns, (2, 3)) for turns in range(4)])
        features = self.encoder.top_features(self.forward(turned))
        if self._rotations is None:
            self._rotations = self._new_head(4, features)
        turns = torch.arange(4, device=self.device).repeat_interleave(len(originals))
        return functional.cross_entropy(COSINE_SCALE * features @ self._rotations.T, turns)
