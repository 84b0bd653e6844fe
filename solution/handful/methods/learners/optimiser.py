"""The built-in learners' optimiser and its learning-rate schedule."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from handful.core.arrays import Tensors
from handful.methods.encoders.execution import to_arrays
from .settings import ClassifierSettings, NetworkSettings

WARMUP_SHARE = 0.1


class Optimiser:
    """AdamW over an encoder and the heads that only training uses."""

    def __init__(self, trainable: Mapping[str, nn.Parameter], weight_decay: float) -> None:
        self._trainable = dict(trainable)
        self.heads: dict[str, nn.Parameter] = {}
        self._adam = torch.optim.AdamW(trainable.values(), weight_decay=weight_decay, fused=True)

    def add_head(self, name: str, weights: Tensor) -> None:
        self.heads[name] = nn.Parameter(weights)
        self._adam.add_param_group({"params": [self.heads[name]]})

    def step(self, loss: Tensor, settings: NetworkSettings, progress: float) -> None:
        rate = 1.0
        if settings.schedule == "cosine":
            warm = min(1.0, 0.02 + progress / WARMUP_SHARE)
            rate = warm * (1 + math.cos(math.pi * progress)) / 2
        encoder, *heads = self._adam.param_groups
        encoder["lr"], clipped = rate * settings.learning_rate, list(self._trainable.values())
        if isinstance(settings, ClassifierSettings):
            for group in heads:
                group["lr"] = rate * settings.classifier_learning_rate
            # A cosine classifier's new rows are zero, and their gradients would dwarf all others.
            clipped += self.heads.values() if settings.classifier != "cosine" else ()
        self._adam.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(clipped, settings.clip_norm)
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
