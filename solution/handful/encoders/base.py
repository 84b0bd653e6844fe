"""The encoder: one interface over any backbone, from pixels to pooled features."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..core.arrays import Tensors
from ..core.errors import HandfulError
from .kernels import instructions
from .kernels.layers import CachingModule

IMAGENET_INPUTS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_this_pass = threading.local()  # Several threads may run one encoder at once.


@dataclass(frozen=True)
class Backbone:
    """A network from any library, with what `Encoder` needs to know to run it."""

    network: nn.Module
    last_output: Callable[[Tensor], Tensor]
    """Runs the network up to its pooling: [n, channels, h, w] or [n, tokens, channels]."""
    stages: Sequence[nn.Module]
    blueprint: dict[str, Any]
    """Plain data that rebuilds the network, with the `mean` and `std` of its inputs."""
    prefix_tokens: int = 0
    channels_last: bool = False
    fixed_side: int | None = None


class _StopForward(Exception):
    """Ends a forward pass at the deepest layer that is used."""


class Encoder(nn.Module):
    """A backbone that maps pixels in 0..1, [n, 3, side, side], to L2-normalised features.

    The features join the pooled outputs of the stages in `layers`, which count from the end.
    """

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
        self._bf16 = False
        for layer in self._layers:
            if layer != -1:
                backbone.stages[layer].register_forward_hook(partial(self._keep, layer))

    def set_precision(self, precision: str) -> None:
        """Use fp32, bf16 or int8. int8 applies only to a `FastLinear` that no gradient passes."""
        self._bf16 = precision == "bf16" or (precision == "int8" and instructions.has_bf16())
        for layer in self.modules():
            if isinstance(layer, CachingModule):
                layer.float_type = torch.bfloat16 if self._bf16 else torch.float32
                layer.quantized = precision == "int8"
                layer.clear_cache()

    def weights_in_use(self) -> dict[str, Tensor]:
        """Parameters and buffers, less those of stages that are never run."""
        stages = self._backbone.stages
        used = len(stages) + self._layers[-1] + 1
        before, after = (
            {id(t) for stage in part for t in stage.state_dict(keep_vars=True).values()}
            for part in (stages[:used], stages[used:])
        )
        unused = after - before
        return {k: t for k, t in self.state_dict(keep_vars=True).items() if id(t) not in unused}

    def changing_weights(self) -> dict[str, Tensor]:
        weights = self.weights_in_use().items()
        return {k: t for k, t in weights if t.requires_grad or not isinstance(t, nn.Parameter)}

    def set_weights(self, weights: Tensors) -> None:
        self.load_state_dict({k: torch.from_numpy(v) for k, v in weights.items()}, strict=False)
        for layer in self.modules():
            if isinstance(layer, CachingModule):
                layer.clear_cache()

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

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: p for name, p in self.named_parameters() if p.requires_grad}

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen:  # Their batch statistics are frozen too.
            module.training = False
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        mean, std = (pixels.new_tensor(self.blueprint[k]).view(-1, 1, 1) for k in ("mean", "std"))
        inputs = ((pixels - mean) / std).contiguous(memory_format=torch.channels_last)
        parts: dict[int, list[Tensor]] = {}
        _this_pass.parts = parts
        with torch.autocast(inputs.device.type, torch.bfloat16, self._bf16), suppress(_StopForward):
            parts[-1] = self._pool(self._backbone.last_output(inputs))
        del _this_pass.parts
        self._top_width = sum(part.shape[1] for part in parts[self._layers[-1]])
        units = [functional.normalize(part) for layer in self._layers for part in parts[layer]]
        return functional.normalize(torch.cat(units, dim=1))

    def _keep(self, layer: int, _module: nn.Module, _inputs: object, output: Any) -> None:
        _this_pass.parts[layer] = self._pool(output[0] if isinstance(output, tuple) else output)
        # A tracer cannot unwind an exception, and drops the stages that nothing reads anyway.
        if layer == self._layers[-1] and not torch.compiler.is_exporting():
            raise _StopForward

    def top_features(self, features: Tensor) -> Tensor:
        """The deepest layer's columns of `forward`'s output, on which losses are computed."""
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
