"""The four-block ConvNet of the few-shot literature. It needs no download."""

from torch import nn

from .base import Backbone

_WIDTHS = (32, 64, 96, 128)
_GRID = 2


def convnet_backbone() -> Backbone:
    blocks = [
        nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            # Pooling first leaves a quarter of the work to the two steps that follow.
            nn.AdaptiveAvgPool2d(_GRID) if outputs == _WIDTHS[-1] else nn.MaxPool2d(2),
            nn.BatchNorm2d(outputs),
            nn.Flatten() if outputs == _WIDTHS[-1] else nn.ReLU(),
        )
        for inputs, outputs in zip((3, *_WIDTHS), _WIDTHS, strict=False)
    ]
    network = nn.Sequential(*blocks)
    blueprint = {"library": "convnet", "mean": [0.5] * 3, "std": [0.25] * 3}
    return Backbone(network, network, blocks, blueprint)
