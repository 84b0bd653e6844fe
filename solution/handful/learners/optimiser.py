"""The built-in learners' optimiser and its learning-rate schedule."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..core.arrays import Tensors
from ..encoders.execution import to_arrays

WARMUP_SHARE = 0.1
_HEAD_LEARNING_RATE = 2e-3


class Optimiser:
    """AdamW with warm-up and cosine decay, over an encoder and training-only linear heads."""

    def __init__(self, trainable: Mapping[str, nn.Parameter], weight_decay: float) -> None:
        self._trainable = dict(trainable)
        self.heads: dict[str, nn.Parameter] = {}
        self._adam = torch.optim.AdamW(trainable.values(), weight_decay=weight_decay, fused=True)

    def add_head(self, name: str, weights: Tensor) -> None:
        self.heads[name] = nn.Parameter(weights)
        self._adam.add_param_group({"params": [self.heads[name]]})

    def step(self, loss: Tensor, learning_rate: float, progress: float) -> None:
        rate = min(1.0, 0.02 + progress / WARMUP_SHARE) * (1 + math.cos(math.pi * progress)) / 2
        for place, group in enumerate(self._adam.param_groups):
            group["lr"] = rate * (_HEAD_LEARNING_RATE if place else learning_rate)
        self._adam.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(self._trainable.values(), 1.0)
        self._adam.step()

    def state(self) -> Tensors:
        tensors: dict[str, Tensor] = {f"head/{name}": head for name, head in self.heads.items()}
        for name, parameter in (self._trainable | self.heads).items():
            moments = self._adam.state.get(parameter, {})
            tensors |= {f"moment/{name}/{key}": value for key, value in moments.items()}
        return to_arrays(tensors)

    def load_state(self, state: Tensors, device: torch.device) -> None:
        for key, array in state.items():
            if key.startswith("head/"):
                self.add_head(key.removeprefix("head/"), torch.tensor(array, device=device))
        parameters = self._trainable | self.heads
        for key, array in state.items():
            if key.startswith("moment/"):
                _, name, moment = key.split("/")
                value = torch.tensor(array, device=device)
                if moment != "step":  # A moment is laid out like its parameter.
                    value = torch.empty_like(parameters[name]).copy_(value)
                self._adam.state[parameters[name]][moment] = value
