"""One interface over any backbone: pixels in, pooled features of chosen stages out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...errors import HandfulError


@dataclass(frozen=True)
class Backbone:
    network: nn.Module
    last_output: Callable[[Tensor], Tensor]
    """Runs the network up to its pooling: [n, channels, h, w] or [n, tokens, channels]."""
    stages: Sequence[nn.Module]
    blueprint: dict[str, Any]
    """Plain data that rebuilds the network, with the `mean` and `std` of its inputs."""
    prefix_tokens: int = 0
    channels_last: bool = False
    fixed_side: int | None = None


class _DeepEnough(Exception):
    """Ends a forward pass at the deepest layer that is used."""


class Encoder(nn.Module):
    """`layers` counts stages from the end. Each pooled part has equal length in the output."""

    def __init__(self, backbone: Backbone, layers: Sequence[int]) -> None:
        super().__init__()
        if -min(layers) > len(backbone.stages):
            raise HandfulError(
                f"layers has {min(layers)}, but the encoder has {len(backbone.stages)} stages."
            )
        self.network = backbone.network
        self.blueprint, self.fixed_side = backbone.blueprint, backbone.fixed_side
        self._backbone, self._layers = backbone, sorted(set(layers))
        self._frozen: list[nn.Module] = []
        self._top_width = 0

    def unfreeze(self, stages: int) -> None:
        """Train the last `stages` of the stages in use, and whatever follows them."""
        modules = list(self.network.modules())
        last_frozen_stage = self._layers[-1] - stages
        if stages == 0:
            self._frozen = modules
        elif -last_frozen_stage <= len(self._backbone.stages):
            *_, last_frozen = self._backbone.stages[last_frozen_stage].modules()
            self._frozen = modules[: modules.index(last_frozen) + 1]
        for module in self._frozen:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)

    def trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.parameters() if parameter.requires_grad]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:  # Their batch statistics are frozen too.
            module.training = False
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        mean, std = (pixels.new_tensor(self.blueprint[k]).view(-1, 1, 1) for k in ("mean", "std"))
        parts: dict[int, list[Tensor]] = {}

        def keep(layer: int, _module: nn.Module, _inputs: object, output: Any) -> None:
            parts[layer] = self._pool(output[0] if isinstance(output, tuple) else output)
            if layer == self._layers[-1]:
                raise _DeepEnough

        with ExitStack() as hooks, suppress(_DeepEnough):
            for layer in self._layers:
                if layer != -1:
                    stage = self._backbone.stages[layer]
                    hooks.enter_context(stage.register_forward_hook(partial(keep, layer)))
            parts[-1] = self._pool(self._backbone.last_output((pixels - mean) / std))
        self._top_width = sum(part.shape[1] for part in parts[self._layers[-1]])
        units = [functional.normalize(part) for layer in self._layers for part in parts[layer]]
        return functional.normalize(torch.cat(units, dim=1))

    def top_features(self, features: Tensor) -> Tensor:
        """The deepest layer's share of `forward`'s output, which is what a loss should shape."""
        return functional.normalize(features[:, -self._top_width :])

    def _pool(self, output: Tensor) -> list[Tensor]:
        output = output.float()
        if output.ndim == 2:
            return [output]
        if output.ndim == 4:
            pooled = output.mean((1, 2) if self._backbone.channels_last else (2, 3))
            # Rectified activations are skewed, and a square root evens them out.
            return [pooled / (pooled.abs() + 1e-4).sqrt()]
        prefix = self._backbone.prefix_tokens
        patches = output[:, prefix:].mean(1)
        return [output[:, 0], patches] if prefix else [patches]
