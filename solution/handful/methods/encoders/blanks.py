"""Lets one of a transformer's tokens stand for the blank patches beside it.

A specimen on a plain background is mostly blank patches, whose tokens all say much the same. Within
each square of four patches, those that are blank and of one colour become one token. Attention
counts it as many times as it has patches (Bolya et al. 2023), and each of them gets its output.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_TOLERANCE = 1 / 64  # Of an image's own range of tones, so that a dim image keeps its detail.
_UNSEEN = -1e4


class Merge(NamedTuple):
    """Which tokens of some images are computed. The class token comes first."""

    kept: Tensor | None = None
    """Their places, or None for all."""
    bias: Tensor | None = None
    """[n, 1, 1, kept]: the logarithm of the number of patches that each stands for."""
    sources: Tensor | None = None
    """[n, tokens]: each token's place among those of all n images that are kept."""


def merges_of(pixels: Tensor, patch: int) -> list[Merge]:
    """One for each image, or one for all where shapes must not depend on the pixels."""
    owners = functional.pad(_owners(pixels, patch) + 1, (1, 0))
    if not pixels.is_cpu or torch.compiler.is_compiling():
        counts = (owners[:, :, None] == torch.arange(owners.shape[1], device=pixels.device)).sum(1)
        bias = torch.where(counts > 0, counts.clamp(min=1).float().log(), _UNSEEN)
        starts = owners.shape[1] * torch.ones_like(owners[:, :1]).cumsum(0) - owners.shape[1]
        return [Merge(None, bias[:, None, None], starts + owners)]
    merges = []
    for own in owners:
        kept, sources, counts = torch.unique(own, return_inverse=True, return_counts=True)
        merge = Merge(kept, counts.float().log()[None, None, None], sources[None])
        merges.append(merge if len(kept) < len(own) else Merge())
    return merges if any(own.kept is not None for own in merges) else [Merge()]


def merged(
    block: Callable[[Tensor, Tensor | None], Tensor], tokens: Tensor, merges: Sequence[Merge]
) -> Tensor:
    """Apply a block, which takes tokens and their attention bias, to those that are kept."""
    outputs = []
    parts = tokens.chunk(len(merges)) if len(merges) > 1 else [tokens]
    for own, (kept, bias, sources) in zip(parts, merges, strict=True):
        output = block(own if kept is None else own[0].index_select(0, kept)[None], bias)
        if sources is not None:  # Whole rows are several times quicker to move than a gather's.
            output = output.flatten(0, 1).index_select(0, sources.flatten()).view_as(own)
        outputs.append(output)
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _owners(pixels: Tensor, patch: int) -> Tensor:
    """[n, patches]: the patch that stands for each."""
    rows, columns = pixels.shape[2] // patch, pixels.shape[3] // patch
    planes = pixels[:, :, : rows * patch, : columns * patch].contiguous()
    cells = planes.view(-1, 3, rows, patch, columns, patch)
    high, low = cells.amax(3).amax(4).flatten(2), cells.amin(3).amin(4).flatten(2)
    tolerance = _TOLERANCE * (high.amax(2) - low.amin(2)).amax(1, keepdim=True)
    is_blank = (high - low).amax(1) < tolerance
    square = _squares(rows, columns, pixels.device)
    owners = places = torch.arange(rows * columns, device=pixels.device).expand_as(is_blank)
    for mate in reversed(square):  # So the first that is blank remains.
        owners = torch.where(is_blank[:, mate], mate, owners)
    gaps = (high - high.gather(2, owners[:, None].expand_as(high))).abs().amax(1)
    return torch.where(is_blank & (gaps < tolerance), owners, places)


def _squares(rows: int, columns: int, device: torch.device) -> list[Tensor]:
    """The four patches of each one's square. Their order turns, so that no side is favoured."""
    places = torch.arange(rows * columns, device=device)
    down, across = places // columns // 2, places % columns // 2
    corners = ((turn + 3 * (down + across) + across // 2) % 4 for turn in range(4))
    return [
        (2 * down + corner // 2).clamp(max=rows - 1) * columns
        + (2 * across + corner % 2).clamp(max=columns - 1)
        for corner in corners
    ]
