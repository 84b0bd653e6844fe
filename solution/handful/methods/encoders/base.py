"""The encoder: one interface over any backbone, from pixels to pooled features."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.arrays import Tensors
from handful.core.choices import Layers, Pooling
from handful.core.errors import HandfulError
from .kernels import instructions
from .kernels.layers import CachingModule

_this_pass = threading.local()  # Several threads may run one encoder at once.
_Parts = dict[int, list[Tensor]]


@dataclass(frozen=True)
class Backbone:
    """A network from any library, with what `Encoder` needs to know to run it."""

    network: nn.Module
    last_output: Callable[[Tensor], Tensor]
    """Runs the network up to its pooling: [n, channels, h, w] or [n, tokens, channels]."""
    stages: Sequence[nn.Module]
    blueprint: dict[str, Any]
    """Plain data that rebuilds the network, with the `mean` and `std` of RGB, and any `bgr`."""
    prefix_tokens: int = 0
    channels_last: bool = False
    fixed_side: int | None = None
    side_step: int = 1
    """What a side must be a multiple of."""
    resume: Callable[[Tensor, int], Tensor] | None = None
    """If it can: like `last_output`, from the input of the stage at that place."""
    merging_blanks: Callable[[Tensor], Tensor] | None = None
    """If it can: like `last_output`, but blank patches that are neighbours share their work."""

    def nearest_side(self, wanted: int) -> int:
        return self.fixed_side or self.side_step * max(1, round(wanted / self.side_step))


class Trunk(NamedTuple):
    """What an encoder's frozen stages make of a batch: their output, and any layers' parts."""

    output: Tensor
    parts: _Parts

    def row(self, place: int) -> "Trunk":
        parts = {n: [part[place, None] for part in own] for n, own in self.parts.items()}
        return Trunk(self.output[place, None], parts)

    @staticmethod
    def joined(rows: Sequence["Trunk"]) -> "Trunk":
        parts = {n: zip(*(row.parts[n] for row in rows), strict=True) for n in rows[0].parts}
        output = torch.cat([row.output for row in rows])
        return Trunk(output, {n: list(map(torch.cat, own)) for n, own in parts.items()})


class _StopForward(Exception):
    """Ends a forward pass at the deepest layer that is needed."""


def _end_trunk(_module: nn.Module, _inputs: object, output: Tensor) -> None:
    if (outputs := getattr(_this_pass, "trunk_outputs", None)) is not None:
        outputs.append(output)
        raise _StopForward


class Encoder(nn.Module):
    """A backbone that maps pixels in 0..1, [n, 3, side, side], to L2-normalised features.

    The features join parts of equal length: each pooling of each stage in `layers`.
    """

    def __init__(
        self,
        backbone: Backbone,
        layers: Layers,
        pooling: Pooling = "mean",
        merge_blanks: bool = False,
    ) -> None:
        super().__init__()
        self._merges_blanks = merge_blanks
        if layers == "quarters":
            layers = [-1 - len(backbone.stages) * quarter // 4 for quarter in range(4)]
        if -min(layers) > len(backbone.stages):
            raise HandfulError(
                f"layers has {min(layers)}, but the encoder has {len(backbone.stages)} stages."
            )
        self.network = backbone.network
        self.blueprint, self.prefix_tokens = backbone.blueprint, backbone.prefix_tokens
        # Made in each pass, they would have a GPU finish the last one first.
        statistics = torch.tensor([self.blueprint["mean"], self.blueprint["std"]])
        self.statistics = nn.Buffer(statistics.float().view(2, -1, 1, 1), persistent=False)
        self._backbone, self._layers = backbone, sorted(set(layers))
        self._frozen: list[nn.Module] = []
        self.trunk_end: int | None = None
        """The last frozen stage, if others train and a pass can go on from its output."""
        self._pooling = pooling
        self.widths: dict[int, list[int]] = {}
        """Of each layer's parts, in the features' order. The first forward pass finds them."""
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

    def unfreeze(self, stages: int | Literal["all"]) -> None:
        """Train the last `stages` of the stages in use, and whatever follows them."""
        if stages == "all":
            return
        modules = list(self.network.modules())
        last_frozen_stage = self._layers[-1] - stages
        if stages == 0:
            self._frozen = modules
        elif -last_frozen_stage <= len(self._backbone.stages):
            *_, last_frozen = self._backbone.stages[last_frozen_stage].modules()
            self._frozen = modules[: modules.index(last_frozen) + 1]
            if self._backbone.resume:
                self.trunk_end = last_frozen_stage
                self._backbone.stages[last_frozen_stage].register_forward_hook(_end_trunk)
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
        return join_parts(self.parts(pixels))

    def parts(self, pixels: Tensor) -> list[Tensor]:
        """Each pooling of each layer, before any normalisation."""
        merging = self._backbone.merging_blanks if self._merges_blanks else None
        return self._finish({}, merging or self._backbone.last_output, self._inputs(pixels))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        """Each layer's output, unpooled: [n, channels, h, w] or [n, tokens, channels]."""
        _this_pass.unpooled = True
        try:
            parts = self._run({}, self._backbone.last_output, self._inputs(pixels))
        finally:
            del _this_pass.unpooled
        maps = [parts[layer][0] for layer in self._layers if layer in parts]
        is_last = self._backbone.channels_last
        return [own.permute(0, 3, 1, 2) if own.ndim == 4 and is_last else own for own in maps]

    def trunk(self, pixels: Tensor) -> Trunk:
        """The first part of a pass, up to `trunk_end`."""
        assert self.trunk_end is not None
        outputs: list[Tensor] = []
        _this_pass.trunk_outputs = outputs
        try:
            parts = self._run({}, self._backbone.last_output, self._inputs(pixels))
        finally:
            del _this_pass.trunk_outputs
        return Trunk(outputs[0], parts)

    def after_trunk(self, trunk: Trunk) -> Tensor:
        """The features that `forward` would give."""
        resume = self._backbone.resume
        assert self.trunk_end is not None
        assert resume is not None
        place = len(self._backbone.stages) + self.trunk_end + 1
        return join_parts(self._finish(dict(trunk.parts), lambda x: resume(x, place), trunk.output))

    def _inputs(self, pixels: Tensor) -> Tensor:
        mean, std = self.statistics
        inputs: Tensor = (pixels - mean) / std
        inputs = inputs.flip(1) if self.blueprint.get("bgr") else inputs
        return inputs.contiguous(memory_format=torch.channels_last)

    def _run(self, parts: _Parts, network: Callable[[Tensor], Tensor], inputs: Tensor) -> _Parts:
        _this_pass.parts = parts
        with torch.autocast(inputs.device.type, torch.bfloat16, self._bf16), suppress(_StopForward):
            parts[-1] = self._pool(network(inputs))
        del _this_pass.parts
        return parts

    def _finish(
        self, parts: _Parts, network: Callable[[Tensor], Tensor], inputs: Tensor
    ) -> list[Tensor]:
        self._run(parts, network, inputs)
        run = [n for n in self._layers if n in parts]  # A library may list a stage that never runs.
        self.widths = {layer: [part.shape[1] for part in parts[layer]] for layer in run}
        return [part for layer in run for part in parts[layer]]

    def _keep(self, layer: int, _module: nn.Module, _inputs: object, output: Any) -> None:
        _this_pass.parts[layer] = self._pool(
            output[0] if isinstance(output, tuple | list) else output
        )
        # A tracer cannot unwind an exception, and drops the stages that nothing reads anyway.
        if layer == self._layers[-1] and not torch.compiler.is_compiling():
            raise _StopForward

    def top_parts(self, parts: list[Tensor]) -> list[Tensor]:
        """The deepest layer's `parts`, on which losses are computed."""
        return parts[-len(self.widths[max(self.widths)]) :]

    def _pool(self, output: Tensor) -> list[Tensor]:
        output = output.float()
        if output.ndim == 2 or hasattr(_this_pass, "unpooled"):
            return [output]
        if output.ndim == 4:
            positions = (1, 2) if self._backbone.channels_last else (2, 3)
            parts = [output.mean(positions)]
            if self._pooling == "plain":
                return parts
            if self._pooling == "std":
                parts.append(_spread(output, positions))
            # Rectified activations are skewed, and a square root evens them out.
            return [part / (part.abs() + 1e-4).sqrt() for part in parts]
        prefix = self._backbone.prefix_tokens
        patches = output[:, prefix:]
        summary = output[:, 0] if prefix else patches.mean(1)
        if self._pooling == "std":
            return [summary, _spread(patches, (1,))]
        return [summary, patches.mean(1)] if prefix and self._pooling == "mean" else [summary]


def join_parts(parts: list[Tensor]) -> Tensor:
    """Unit vectors in which every part has the same length."""
    return functional.normalize(torch.cat(list(map(functional.normalize, parts)), dim=1))


def _spread(output: Tensor, positions: tuple[int, ...]) -> Tensor:
    """The standard deviation over positions, with a finite gradient where it is zero."""
    deviations = output - output.mean(positions, keepdim=True)
    return (deviations.square().mean(positions) + 1e-12).sqrt()
