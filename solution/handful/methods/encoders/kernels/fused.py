"""Inference-only linear and convolution layers in fp32 or bf16, fused with their activations.

On an x86 CPU they call oneDNN as torch's compiler would, without its minute of compiling: weights
are laid out once, and the activation is applied while a result is still in cache.
"""

from contextlib import suppress
from functools import cache
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

from . import instructions

_onednn = torch.ops.mkldnn
_USUAL_ROWS = 256


@cache
def is_available() -> bool:
    """Whether torch's private operators are there, and still compute what they used to."""
    with suppress(Exception), torch.no_grad(), torch.autocast("cpu", enabled=False):
        weight, bias = torch.linspace(-1, 1, 16).view(4, 4), torch.arange(4.0)
        image = torch.linspace(-2, 2, 16).view(1, 4, 2, 2)
        image = image.contiguous(memory_format=torch.channels_last)

        def outputs(packed: bool) -> list[Tensor]:
            conv = FusedConv(weight[..., None, None], bias, 1, torch.float32, packed)
            linear = FusedLinear(weight, bias, True, torch.float32, packed)
            return [linear(weight), conv(image, True, None), conv(image, True, image)]

        pairs = zip(outputs(True), outputs(False), strict=True)
        return instructions.has_avx2() and all(torch.allclose(*pair, atol=1e-4) for pair in pairs)
    return False


def can_fuse(weight: Tensor, dtype: torch.dtype) -> bool:
    is_native = dtype == torch.float32 or instructions.has_bf16()
    return weight.is_cpu and is_native and is_available() and _onednn_has(dtype)


def _onednn_has(dtype: torch.dtype) -> bool:
    with suppress(AttributeError):
        return dtype == torch.float32 or bool(_onednn._is_mkldnn_bf16_supported())
    return False


class FusedLinear:
    """A linear layer with fixed weights and an optional GELU."""

    def __init__(
        self, weight: Tensor, bias: Tensor, gelu: bool, dtype: torch.dtype, packed: bool
    ) -> None:
        self._weight, self._bias, self._gelu = weight.detach().to(dtype), bias.to(dtype), gelu
        # With AVX2 alone, oneDNN's GELU takes five times as long as torch's.
        self._fuses_gelu = gelu and instructions.has_vnni()
        if packed:
            self._weight = _onednn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        operands = inputs.to(self._bias.dtype), self._weight, self._bias
        if is_packed := self._weight.is_mkldnn:
            name, variant = ("gelu", "none") if self._fuses_gelu else ("none", "")
            outputs: Tensor = _onednn._linear_pointwise(*operands, name, [], variant)
        else:
            outputs = functional.linear(*operands)
        is_due = self._gelu and not (is_packed and self._fuses_gelu)
        return functional.gelu(outputs) if is_due else outputs


class FusedConv:
    """A convolution with fixed weights, an optional residual addition and an optional ReLU."""

    def __init__(
        self, weight: Tensor, bias: Tensor, stride: int, dtype: torch.dtype, packed: bool
    ) -> None:
        self._weight, self._bias = weight.to(dtype), bias.to(dtype)
        self._stride, self._padding = [stride] * 2, [weight.shape[-1] // 2] * 2
        self._packed: dict[torch.Size, Tensor] | None = {} if packed else None

    def __call__(self, inputs: Tensor, relu: bool, shortcut: Tensor | None) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        # Older versions of torch mistake the layout of a single pixel.
        if self._packed is None or inputs.shape[-1] == 1:
            plain = functional.conv2d(inputs, self._weight, self._bias, self._stride, self._padding)
            return add_and_relu(plain, relu, shortcut)
        geometry = self._padding, self._stride, [1, 1], 1
        side = inputs.shape[2:]
        if (weight := self._packed.get(side)) is None:  # The best layout depends on the size.
            weight = _onednn._reorder_convolution_weight(self._weight, *geometry, inputs.shape)
            self._packed = {side: weight}
        if shortcut is None:
            outputs = _onednn._convolution_pointwise(
                inputs, weight, self._bias, *geometry, "relu" if relu else "none", [], ""
            )
        else:
            after: tuple[object, ...] = "add", 1.0, "relu" if relu else None, [], None
            outputs = _onednn._convolution_pointwise.binary(
                inputs, shortcut.to(inputs.dtype), weight, self._bias, *geometry, *after
            )
        return cast(Tensor, outputs)


def add_and_relu(outputs: Tensor, relu: bool, shortcut: Tensor | None) -> Tensor:
    if shortcut is not None:
        outputs = outputs.add_(shortcut)
    return outputs.relu_() if relu else outputs
