"""An inference-only linear layer in int8, with dynamic quantisation of its inputs."""

from contextlib import suppress
from functools import cache

import torch
from torch import Tensor

from . import instructions

_ZERO = 128
# Added to a small float, it leaves that float, rounded and plus `_ZERO`, in the lowest byte.
_ROUNDER = 1.5 * 2**23 + _ZERO
_USUAL_ROWS = 512
# Unscaled, and with no activation.
_AS_FLOATS: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""


@cache
def is_available() -> bool:
    """Whether torch's private operators are there, and their sums do not overflow on this CPU."""
    with suppress(Exception), torch.no_grad(), torch.autocast("cpu", enabled=False):
        weight, inputs = torch.ones(16, 64) * torch.linspace(-1, 1, 16)[:, None], torch.ones(4, 64)
        found = Int8Linear(weight, torch.zeros(16), False, packed=True)(inputs.clone())
        return instructions.has_avx2() and torch.allclose(found, inputs @ weight.T, atol=0.1)
    return False


class Int8Linear:
    """A linear layer with int8 weights and an optional GELU. It overwrites its inputs, for speed.

    Every token is quantised with a scale of its own, so no image affects another.
    """

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool, packed: bool) -> None:
        scales = _scales(weight, 63 if packed and not instructions.has_vnni() else 127)
        self._weight = (weight / scales).round_().to(torch.int8)
        self._scales, self._bias, self._gelu = scales.ravel(), bias, gelu
        self._zeros = torch.zeros(len(bias), dtype=torch.long)
        self._rounder = torch.full(weight.shape[1:], _ROUNDER)
        if packed:
            shape = [_USUAL_ROWS, weight.shape[1]]
            self._weight = torch.ops.onednn.qlinear_prepack(self._weight, shape)

    def __call__(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2).float()
        scales = _scales(rows)
        outputs = self._product(rows, scales.reciprocal())
        torch.addcmul(self._bias, outputs, scales, out=outputs)
        if self._gelu:
            torch.ops.aten.gelu_(outputs)
        return outputs.view(*inputs.shape[:-1], -1)

    def _product(self, rows: Tensor, inverse_scales: Tensor) -> Tensor:
        if not self._weight.is_mkldnn:
            whole = rows.mul_(inverse_scales).round_().to(torch.int8)
            return torch._int_mm(whole, self._weight.T) * self._scales
        torch.addcmul(self._rounder, rows, inverse_scales, out=rows)
        left = rows.view(torch.int32).to(torch.uint8), 1.0, _ZERO
        right = self._weight, self._scales, self._zeros
        product: Tensor = torch.ops.onednn.qlinear_pointwise(*left, *right, None, *_AS_FLOATS)
        return product


def _scales(rows: Tensor, highest: int = 127) -> Tensor:
    largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
    return largest.clamp_min_(1e-12) / highest
