"""A linear layer in int8. Every token has a scale of its own, so no image affects another.

The steps around the product cost as much as the product unless they work in place.
"""

import torch
from torch import Tensor

from . import instructions

_ZERO = 128
# Added to a small float, it leaves that float, rounded and plus `_ZERO`, in the lowest byte.
_ROUNDER = 1.5 * 2**23 + _ZERO
_USUAL_ROWS = 512
# Unscaled, and with no activation.
_AS_FLOATS: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""


class Linear:
    """It overwrites its inputs."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        steps = _steps(weight)
        self._weight = (weight / steps).round_().to(torch.int8)
        self._steps, self._bias, self._gelu = steps.ravel(), bias, gelu
        self._zeros = torch.zeros(len(bias), dtype=torch.long)
        self._rounder = torch.full(weight.shape[1:], _ROUNDER)
        if instructions.has_int8():
            shape = [_USUAL_ROWS, weight.shape[1]]
            self._weight = torch.ops.onednn.qlinear_prepack(self._weight, shape)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).float()
        steps = _steps(rows)
        outputs = self._product(rows, steps.reciprocal())
        torch.addcmul(self._bias, outputs, steps, out=outputs)
        if self._gelu:
            torch.ops.aten.gelu_(outputs)
        return outputs.view(*inputs.shape[:-1], -1)

    def _product(self, rows: Tensor, scales: Tensor) -> Tensor:
        if not self._weight.is_mkldnn:
            whole = rows.mul_(scales).round_().to(torch.int8)
            return torch._int_mm(whole, self._weight.T) * self._steps
        torch.addcmul(self._rounder, rows, scales, out=rows)
        left = rows.view(torch.int32).to(torch.uint8), 1.0, _ZERO
        right = self._weight, self._steps, self._zeros
        product: Tensor = torch.ops.onednn.qlinear_pointwise(*left, *right, None, *_AS_FLOATS)
        return product


def _steps(rows: Tensor) -> Tensor:
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return largest.clamp_min_(1e-12) / 127
