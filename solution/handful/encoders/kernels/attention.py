"""Self-attention by whichever route is faster on the hardware."""

import torch
from torch import Tensor
from torch.nn import functional

from . import instructions


def attend(triple: Tensor) -> Tensor:
    """Queries, keys and values [n, tokens, 3, heads, width] to [n, tokens, heads * width]."""
    parts = triple.permute(2, 0, 3, 1, 4)
    # Torch's fused kernel has a quick bf16 route only for AMX. Without, it is slower than fp32.
    if triple.is_cpu and torch.is_autocast_enabled("cpu") and not instructions.has_amx():
        attended = _in_steps(parts.to(torch.bfloat16, memory_format=torch.contiguous_format))
    else:
        attended = functional.scaled_dot_product_attention(*parts)
    merged = attended.transpose(1, 2).to(triple.dtype, memory_format=torch.contiguous_format)
    return merged.flatten(2)


def _in_steps(parts: Tensor) -> Tensor:
    queries, keys, values = parts.contiguous().flatten(1, 2)
    scale = queries.shape[-1] ** -0.5
    scores = torch.baddbmm(queries.new_zeros(()), queries, keys.mT, beta=0, alpha=scale)
    return torch.bmm(scores.softmax(-1), values).view(parts.shape[1:])
