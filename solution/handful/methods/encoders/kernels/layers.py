"""Trainable layers that switch to faster kernels wherever no gradient passes through them."""

from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import fused, instructions, int8


class CachingModule(nn.Module):
    """A module that caches an inference-only form of its weights until they may have changed."""

    float_type = torch.float32
    quantized = False
    _cached: Any = None

    def reset_parameters(self) -> None:
        """Skip random initialisation: it costs half a second, and weights are always loaded."""

    def clear_cache(self) -> None:
        self._cached = None

    def _can_fuse(self, weight: Tensor) -> bool:
        return fused.can_fuse(weight, self.float_type)

    def bypasses_cache(self, *operands: Tensor | None) -> bool:
        if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands):
            self.clear_cache()
            return True
        return torch.compiler.is_compiling()


class FastLinear(CachingModule, nn.Linear):
    """`nn.Linear` with an optional GELU. Without gradients it may overwrite its inputs."""

    quantizable = True

    def __init__(self, inputs: int, outputs: int, gelu: bool = False) -> None:
        super().__init__(inputs, outputs)
        self._gelu = gelu

    def forward(self, inputs: Tensor) -> Tensor:
        if self.bypasses_cache(self.weight, inputs):
            outputs = functional.linear(inputs, self.weight, self.bias)
            return functional.gelu(outputs) if self._gelu else outputs
        with torch.no_grad():
            if self._cached is None:
                layer = self.weight, self.bias, self._gelu
                self._cached = (
                    int8.Int8Linear(*layer, int8.is_available())
                    if self.quantized and self.quantizable
                    else fused.FusedLinear(*layer, self.float_type, self._can_fuse(self.weight))
                )
            return cast(Tensor, self._cached(inputs))


class FastConv(CachingModule, nn.Conv2d):
    """`nn.Conv2d` without bias, into which the following batch norm is folded for inference."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=False)

    def with_norm(
        self, inputs: Tensor, norm: Any, relu: bool = True, shortcut: Tensor | None = None
    ) -> Tensor:
        """Convolve, apply the batch norm, add the shortcut and apply ReLU."""
        if self.bypasses_cache(self.weight, inputs, shortcut) or norm.training:
            return fused.add_and_relu(norm(self(inputs)), relu, shortcut)
        with torch.no_grad():
            if self._cached is None:
                gain = norm.weight * (norm.running_var + norm.eps).rsqrt()
                folded = self.weight * gain.view(-1, 1, 1, 1), norm.bias - norm.running_mean * gain
                self._cached = fused.FusedConv(
                    *folded, self.stride[0], self.float_type, self._can_fuse(self.weight)
                )
            return cast(Tensor, self._cached(inputs, relu, shortcut))


def self_attention(qkv: Tensor, bias: Tensor | None = None) -> Tensor:
    """Attention from queries, keys and values [n, tokens, 3, heads, width]; heads are joined.

    `bias`, [n, 1, 1, tokens], is added to each key's scores.
    """
    parts = qkv.permute(2, 0, 3, 1, 4)
    # Torch's fused kernel has a quick bf16 route only for AMX. Without, it is slower than fp32.
    if qkv.is_cpu and torch.is_autocast_enabled("cpu") and not instructions.has_amx():
        halved = parts.to(torch.bfloat16, memory_format=torch.contiguous_format)
        attended = _bmm_attention(halved, bias)
    else:
        queries, keys, values = parts
        mask = None if bias is None else bias.to(parts.dtype)
        attended = functional.scaled_dot_product_attention(queries, keys, values, mask)
    merged = attended.transpose(1, 2).to(qkv.dtype, memory_format=torch.contiguous_format)
    return merged.flatten(2)


def _bmm_attention(parts: Tensor, bias: Tensor | None) -> Tensor:
    queries, keys, values = parts.contiguous().flatten(1, 2)
    scale = queries.shape[-1] ** -0.5
    scores = torch.baddbmm(queries.new_zeros(()), queries, keys.mT, beta=0, alpha=scale)
    if bias is not None:
        scores += bias.expand(-1, parts.shape[2], -1, -1).flatten(0, 1)
    return torch.bmm(scores.softmax(-1), values).view(parts.shape[1:])
