"""Inference-only linear and convolution layers in fp32 or bf16, fused with their activations.

On an x86 CPU they call oneDNN as torch's compiler would, without its minute of compiling: weights
are laid out once, and the activation is applied while a result is still in cache.
"""

from typing import cast

import torch
from torch import Tensor
from torch.nn import functional

_onednn = torch.ops.mkldnn
_USUAL_ROWS = 256


def _can_fuse(weight: Tensor) -> bool:
    x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if weight.device.type != "cpu" or not (x86 and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return False
    return weight.dtype == torch.float32 or _onednn._is_mkldnn_bf16_supported()


class FusedLinear:
    """A linear layer with fixed weights and an optional GELU."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool, dtype: torch.dtype) -> None:
        self._weight, self._bias, self._gelu = weight.detach().to(dtype), bias.to(dtype), gelu
        if _can_fuse(self._weight):
            self._weight = _onednn._reorder_linear_weight(self._weight, _USUAL_ROWS)

    def __call__(self, inputs: Tensor) -> Tensor:
        operands = inputs.to(self._bias.dtype), self._weight, self._bias
        if self._weight.is_mkldnn:
            name, variant = ("gelu", "none") if self._gelu else ("none", "")
            outputs: Tensor = _onednn._linear_pointwise(*operands, name, [], variant)
            return outputs
        outputs = functional.linear(*operands)
        return functional.gelu(outputs) if self._gelu else outputs


class FusedConv:
    """A convolution with fixed weights, an optional residual addition and an optional ReLU."""

    def __init__(self, weight: Tensor, bias: Tensor, stride: int, dtype: torch.dtype) -> None:
        self._weight, self._bias = weight.to(dtype), bias.to(dtype)
        self._stride, self._padding = [stride] * 2, [weight.shape[-1] // 2] * 2
        self._packed: dict[torch.Size, Tensor] | None = {} if _can_fuse(self._weight) else None

    def __call__(self, inputs: Tensor, relu: bool, shortcut: Tensor | None) -> Tensor:
        inputs = inputs.to(self._bias.dtype)
        if self._packed is None:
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
