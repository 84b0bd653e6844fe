"""DINOv2 (Oquab et al. 2023) in plain torch, from the files that transformers saves.

Importing transformers costs every process seconds, and its layers cannot run in int8.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Backbone
from .blanks import Merge, merged, merges_of
from .kernels.layers import CachingModule, FastLinear, self_attention

_SIZES = (
    "hidden_size",
    "num_hidden_layers",
    "num_attention_heads",
    "mlp_ratio",
    "patch_size",
    "image_size",
    "layer_norm_eps",
)
_ASSUMED = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False, "num_channels": 3}
_BLOCK_PARTS = {
    "norm1": "norm1",
    "norm2": "norm2",
    "mix": "attention.output.dense",
    "widen": "mlp.fc1",
    "narrow": "mlp.fc2",
}


class _Block(nn.Module):
    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        width, hidden = sizes["hidden_size"], int(sizes["hidden_size"] * sizes["mlp_ratio"])
        self.heads = sizes["num_attention_heads"]
        self.gains = nn.Parameter(torch.empty(2, width))
        self.norm1 = nn.LayerNorm(width, sizes["layer_norm_eps"])
        self.attend, self.mix = FastLinear(width, 3 * width), FastLinear(width, width)
        self.norm2 = nn.LayerNorm(width, sizes["layer_norm_eps"])
        self.widen, self.narrow = FastLinear(width, hidden, gelu=True), FastLinear(hidden, width)

    def forward(self, tokens: Tensor, merges: Sequence[Merge] = ()) -> Tensor:
        return merged(self._compute, tokens, merges or [Merge()])

    def _compute(self, tokens: Tensor, bias: Tensor | None) -> Tensor:
        qkv = self.attend(self.norm1(tokens)).unflatten(2, (3, self.heads, -1))
        tokens = tokens.addcmul(self.mix(self_attention(qkv, bias)), self.gains[0])
        return tokens.addcmul(self.narrow(self.widen(self.norm2(tokens))), self.gains[1])


class _Network(CachingModule):
    def __init__(self, sizes: dict[str, Any]) -> None:
        super().__init__()
        width, patch = sizes["hidden_size"], sizes["patch_size"]
        grid = sizes["image_size"] // patch
        self.first_token = nn.Parameter(torch.empty(1, 1, width))
        self.positions = nn.Parameter(torch.empty(1, width, grid, grid))
        self.patches = nn.Conv2d(3, width, patch, patch)
        self.blocks = nn.Sequential(*(_Block(sizes) for _ in range(sizes["num_hidden_layers"])))
        self.norm = nn.LayerNorm(width, sizes["layer_norm_eps"])
        # In int8 these turn plain backgrounds to noise, with ten times all the others' error.
        first = cast(_Block, self.blocks[0])
        first.widen.quantizable = first.narrow.quantizable = False

    def merging_blanks(self, pixels: Tensor) -> Tensor:
        return self.forward(pixels, merges_of(pixels, self.patches.stride[0]))

    def forward(self, pixels: Tensor, merges: Sequence[Merge] = ()) -> Tensor:
        grid = self.patches(pixels)
        grid = grid + self._positions_for(grid)
        first = self.first_token.expand(grid.shape[0], -1, -1)
        tokens = torch.cat([first, grid.flatten(2).mT], dim=1)
        return self.resume(tokens, 0, merges)

    def resume(self, tokens: Tensor, first_block: int, merges: Sequence[Merge] = ()) -> Tensor:
        for block in list(self.blocks)[first_block:]:
            tokens = block(tokens, merges)
        outputs: Tensor = self.norm(tokens)
        return outputs

    def _positions_for(self, grid: Tensor) -> Tensor:
        plain = self.bypasses_cache(self.positions)
        resized: Tensor | None = None if plain else self._cached
        if resized is None or resized.shape[2:] != grid.shape[2:]:
            resized = functional.interpolate(self.positions, grid.shape[2:], mode="bicubic")
            if not plain:
                self._cached = resized
        return resized


def sizes_of(config: dict[str, Any]) -> dict[str, Any] | None:
    """The architecture's sizes from a `config.json`, or None if this code cannot run it."""
    usual = all(config.get(key, value) == value for key, value in _ASSUMED.items())
    if config.get("model_type") != "dinov2" or not usual:
        return None
    sizes = {key: config.get(key) for key in _SIZES}
    return sizes if all(isinstance(size, int | float) for size in sizes.values()) else None


def rebuild(blueprint: dict[str, Any]) -> Backbone:
    network = _Network(blueprint["sizes"])
    blocks = list(network.blocks)
    shortcuts: dict[str, Any] = {"resume": network.resume, "merging_blanks": network.merging_blanks}
    return Backbone(network, network, blocks, blueprint, prefix_tokens=1, **shortcuts)


def convert_weights(saved: dict[str, Tensor], sizes: dict[str, Any]) -> dict[str, Tensor]:
    """Convert a transformers state dict to this network's."""
    positions = saved["embeddings.position_embeddings"]
    grid = sizes["image_size"] // sizes["patch_size"]
    state = {
        "first_token": saved["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[:, 1:].mT.reshape(1, -1, grid, grid),
    }
    for part in ("weight", "bias"):
        state[f"patches.{part}"] = saved[f"embeddings.patch_embeddings.projection.{part}"]
        state[f"norm.{part}"] = saved[f"layernorm.{part}"]
    for block in range(sizes["num_hidden_layers"]):
        theirs, ours = f"encoder.layer.{block}", f"blocks.{block}"
        gains = [saved[f"{theirs}.layer_scale{n}.lambda1"] for n in (1, 2)]
        state[f"{ours}.gains"] = torch.stack(gains)
        for part in ("weight", "bias"):
            qkv = (f"{theirs}.attention.attention.{n}.{part}" for n in ("query", "key", "value"))
            state[f"{ours}.attend.{part}"] = torch.cat([saved[name] for name in qkv])
            for name, their_name in _BLOCK_PARTS.items():
                state[f"{ours}.{name}.{part}"] = saved[f"{theirs}.{their_name}.{part}"]
    return state
