"""Fine-tuning by ordinary classification of the base classes, with one of three classifiers.

The optional rotation loss asks which quarter turn an image was given (Gidaris et al. 2019).
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.arrays import Integers, Pixels, Tensors
from handful.methods.encoders.base import join_parts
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

    def loss(self, pixels: Tensor, class_ids: Integers) -> tuple[Tensor, Tensor]:
        settings = self.settings
        parts = self.encoder.parts(_rotations(pixels) if settings.all_rotations else pixels)
        inputs = self._classifier_inputs(parts)
        loss = self._class_loss(inputs, np.resize(class_ids, len(inputs)).tolist())
        if settings.rotation_loss:
            if not settings.all_rotations:
                # These copies are not classified, since a turned character may be another class.
                turned = _rotations(pixels[: max(1, len(pixels) // 8)])
                inputs = self._classifier_inputs(self.encoder.parts(turned))
            loss = loss + settings.rotation_loss * self._rotation_loss(inputs)
        return loss, join_parts(parts)[: len(pixels)]

    def _classifier_inputs(self, parts: list[Tensor]) -> Tensor:
        top = self.encoder.top_parts(parts)
        return join_parts(top) if self.settings.classifier == "cosine" else torch.cat(top, dim=1)

    def _class_loss(self, inputs: Tensor, class_ids: list[int]) -> Tensor:
        known = torch.tensor([class_id in self._rows for class_id in class_ids], device=self.device)
        rows = [self._rows.setdefault(class_id, len(self._rows)) for class_id in class_ids]
        targets = torch.tensor(rows, device=self.device)
        names = [f"classes{start}" for start in range(0, len(self._rows), _ROWS_A_BLOCK)]
        if self.settings.classifier != "cosine":
            width = max(1, inputs.shape[1] // 2)
            for layer in ("hidden1", "hidden2") if self.settings.classifier == "mlp" else ():
                inputs = self._linear(layer, width, inputs).relu()
            logits = torch.cat([self._linear(name, _ROWS_A_BLOCK, inputs) for name in names], dim=1)
            return functional.cross_entropy(logits[:, : len(self._rows)], targets)
        blocks = [self._zeros(name, _ROWS_A_BLOCK, inputs) for name in names]
        cosines = inputs @ functional.normalize(torch.cat(blocks)[: len(self._rows)]).T
        losses = functional.cross_entropy(COSINE_SCALE * cosines, targets, reduction="none")
        _imprint(blocks, rows, inputs.detach())
        # A class met for the first time has no weights yet to be right or wrong about.
        return (losses * known).mean()

    def _rotation_loss(self, inputs: Tensor) -> Tensor:
        turns = torch.arange(4, device=self.device).repeat_interleave(len(inputs) // 4)
        if self.settings.classifier == "cosine":
            logits = COSINE_SCALE * inputs @ self._zeros("rotations", 4, inputs).T
        else:
            logits = self._linear("rotations", 4, inputs)
        return functional.cross_entropy(logits, turns)

    def _zeros(self, name: str, rows: int, inputs: Tensor) -> Tensor:
        """The weights of that name, which begin as zeros."""
        if name not in self.optimiser.heads:
            self.optimiser.add_head(name, inputs.new_zeros(rows, inputs.shape[1]))
        return self.optimiser.heads[name]

    def _linear(self, name: str, outputs: int, inputs: Tensor) -> Tensor:
        """Apply the linear layer of that name, which begins at random."""
        heads, bias = self.optimiser.heads, f"{name}-bias"
        if name not in heads:
            weights = nn.init.xavier_uniform_(inputs.new_empty(outputs, inputs.shape[1]))
            self.optimiser.add_head(name, weights)
            self.optimiser.add_head(bias, inputs.new_zeros(outputs))
        return functional.linear(inputs, heads[name], heads[bias])


def _rotations(pixels: Tensor) -> Tensor:
    """The images, and then all of them after one, two and three quarter turns."""
    return torch.cat([pixels.rot90(turns, (2, 3)) for turns in range(4)])


@torch.no_grad()
def _imprint(blocks: list[Tensor], rows: list[int], features: Tensor) -> None:
    """Pull each class's weights towards its features, which a short run's gradients cannot."""
    for row, feature in zip(rows, features, strict=True):
        weights = blocks[row // _ROWS_A_BLOCK][row % _ROWS_A_BLOCK]
        weights.copy_(functional.normalize(weights.lerp(feature, _IMPRINT), dim=0))
