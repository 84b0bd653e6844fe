"""ResNet (He et al. 2016) in plain torch, from the files that timm saves.

Importing timm costs every process seconds, and here normalisation folds into the convolutions.
"""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from .base import Backbone
from .kernels.layers import FastConv

# Blocks in each stage, and the width inside a bottleneck block as a multiple of the usual.
_ARCHITECTURES = {
    "resnet18": ([2, 2, 2, 2], None),
    "resnet34": ([3, 4, 6, 3], None),
    "resnet50": ([3, 4, 6, 3], 1),
    "resnet101": ([3, 4, 23, 3], 1),
    "resnet152": ([3, 8, 36, 3], 1),
    "wide_resnet50_2": ([3, 4, 6, 3], 2),
}


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: int | None) -> None:
        super().__init__()
        if bottleneck is None:
            shapes = [(inputs, width, 3, stride), (width, width, 3, 1)]
        else:
            inner = width * bottleneck
            shapes = [(inputs, inner, 1, 1), (inner, inner, 3, stride), (inner, 4 * width, 1, 1)]
        convs = [FastConv(*shape) for shape in shapes]
        self.outputs = convs[-1].out_channels
        self._steps = [(conv, nn.BatchNorm2d(conv.out_channels)) for conv in convs]
        for number, (conv, norm) in enumerate(self._steps, start=1):
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
        self.downsample: Any = None
        if stride > 1 or inputs != self.outputs:
            shortcut = FastConv(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs)
            self.downsample = nn.ModuleList(shortcut)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = inputs
        for conv, norm in self._steps[:-1]:
            outputs = conv.with_norm(outputs, norm)
        if self.downsample is not None:
            inputs = self.downsample[0].with_norm(inputs, self.downsample[1], relu=False)
        conv, norm = self._steps[-1]
        return conv.with_norm(outputs, norm, shortcut=inputs)


class _Network(nn.Module):
    def __init__(self, depths: list[int], bottleneck: int | None) -> None:
        super().__init__()
        self.conv1, self.bn1, self.act1 = FastConv(3, 64, 7, 2), nn.BatchNorm2d(64), nn.Identity()
        self.stages: list[nn.Module] = [self.act1]  # Where the stem's output can be read.
        channels = 64
        for place, depth in enumerate(depths):
            stage = nn.Sequential()
            for number in range(depth):
                block = _Block(channels, 64 << place, 2 if place and not number else 1, bottleneck)
                channels = block.outputs
                stage.append(block)
            self.add_module(f"layer{place + 1}", stage)
            self.stages.append(stage)

    def forward(self, pixels: Tensor) -> Tensor:
        outputs = functional.max_pool2d(self.act1(self.conv1.with_norm(pixels, self.bn1)), 3, 2, 1)
        for stage in self.stages[1:]:
            outputs = stage(outputs)
        return outputs


def sizes_of(config: dict[str, Any]) -> dict[str, Any] | None:
    """The architecture's sizes from a `config.json`, or None if this code cannot run it."""
    changes = config.get("model_args", {}).keys() - {"in_chans", "num_classes", "global_pool"}
    if config.get("architecture") not in _ARCHITECTURES or changes:
        return None
    depths, bottleneck = _ARCHITECTURES[config["architecture"]]
    return {"depths": depths, "bottleneck": bottleneck}


def rebuild(blueprint: dict[str, Any]) -> Backbone:
    network = _Network(**blueprint["sizes"])
    return Backbone(network, network, network.stages, blueprint)


def convert_weights(saved: dict[str, Tensor], sizes: dict[str, Any]) -> dict[str, Tensor]:
    """Convert a timm state dict to this network's, which has no classifier."""
    return {name: tensor for name, tensor in saved.items() if not name.startswith("fc.")}
