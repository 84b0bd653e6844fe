"""Runs a learner's encoder on frames in their own shape, and keeps their patches apart."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from handful.core.arrays import Floats, Pixels
from handful.core.errors import HandfulError
from handful.methods.encoders import execution
from handful.methods.patches.coreset import CLUSTERS, LEVELS, Coreset
from handful.methods.patches.layout import Layout
from .base import Learner
from .network import NetworkLearner

_LAYERS = 2  # The deepest. Shallower ones find scratches and dust that nobody minds.


class PatchEncoder(nn.Module):
    """A learner's encoder, with a vector for each square of `patch` pixels."""

    def __init__(self, learner: Learner, patch: int) -> None:
        super().__init__()
        assert isinstance(learner, NetworkLearner)
        self.encoder, self._learner, self._patch = learner.encoder, learner, patch
        # Other libraries' transformers may take only the square that they were built for.
        self._takes_any_shape = self.encoder.blueprint["library"] in ("dinov2", "resnet", "convnet")

    def forward(self, tiles: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors [n, patches, layers, width] and each tile's own, from pixels in 0..1."""
        grid = [tiles.shape[2] // self._patch, tiles.shape[3] // self._patch]
        if not self._takes_any_shape:
            square = (self._learner.resolution,) * 2
            tiles = functional.interpolate(tiles, square, mode="bilinear")
        maps = self.encoder.maps(tiles)[-_LAYERS:]
        patches, summaries = zip(*(self._split(own, grid) for own in maps), strict=True)
        return _stacked(patches), _stacked(summaries)

    def patches(self, frame: Pixels) -> Floats:
        """[rows, columns, layers, width], of a frame that has its `Layout`'s size."""
        patches = self._learner.each(self._of_frame, [frame])[0][0]
        return torch.unflatten(patches, 0, (len(frame) // self._patch, -1)).cpu().numpy()

    def coresets(self, frames: Sequence[Pixels]) -> list[Coreset]:
        return self._learner.each(self._coreset, frames)

    def _coreset(self, frame: Pixels) -> Coreset:
        patches, summaries = self._of_frame(frame)
        if not patches.isfinite().all():
            raise HandfulError("The encoder returned NaN or infinity.")
        found = summarise(patches[None], summaries[None])
        codes, steps, owners, pooled = (own[0].cpu().numpy() for own in found)
        grid = owners.astype(np.uint8).reshape(len(frame) // self._patch, -1)
        return Coreset(codes.astype(np.int8), steps, grid, pooled)

    def _of_frame(self, frame: Pixels) -> tuple[Tensor, Tensor]:
        layout = Layout.of_grid(frame.shape[0] // self._patch, frame.shape[1] // self._patch)
        tiles = execution.to_device(layout.cut(frame, self._patch), self._learner.device)
        batches = torch.split(tiles.permute(0, 3, 1, 2), 1 if tiles.is_cpu else len(tiles))
        patches, summaries = map(torch.cat, zip(*(self(own / 255) for own in batches), strict=True))
        return patches.flatten(0, 1)[torch.from_numpy(layout.sources.ravel())], summaries

    def _split(self, output: Tensor, grid: list[int]) -> tuple[Tensor, Tensor]:
        """One layer's patches [n, patches, channels], and its summary of each tile."""
        prefix = self.encoder.prefix_tokens
        if output.ndim == 3:
            patches = output[:, prefix:]
            summary = output[:, 0] if prefix else patches.mean(1)
            if self._takes_any_shape:
                return patches, summary
            if (side := round(patches.shape[1] ** 0.5)) ** 2 == patches.shape[1]:
                return self._split(torch.unflatten(patches.mT, 2, (side, side)), grid)[0], summary
        if output.ndim != 4:
            raise HandfulError("This encoder has no grid of patches, so it cannot look closely.")
        patches = functional.interpolate(output, grid, mode="bilinear").flatten(2).mT
        return patches, patches.mean(1)


def farthest_points(points: Tensor) -> Tensor:
    """[n, clusters] places in each set: the most central, and then each time the farthest."""
    squares = points.square().sum(2, keepdim=True)
    place = (points - points.mean(1, keepdim=True)).square().sum(2, keepdim=True).argmin(1, True)
    places, gaps = [], torch.full_like(squares, torch.inf)
    for _ in range(CLUSTERS):
        places.append(place[:, 0])
        point = points.take_along_dim(place, 1)
        gaps = gaps.minimum(squares - 2 * (points @ point.mT) + squares.gather(1, place))
        place = gaps.argmax(1, keepdim=True)
    return torch.cat(places, 1)


def summarise(
    patches: Tensor, summaries: Tensor, centres: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The fields of n frames' `Coreset`, from their patches and their tiles' own vectors.

    `centres` are the patches' `farthest_points`, if they are at hand.
    """
    points = patches.flatten(2)
    centres = farthest_points(points) if centres is None else centres
    chosen = points.gather(1, centres[:, :, None].expand(-1, -1, points.shape[2]))
    owners = (chosen.square().sum(2)[:, None] - 2 * (points @ chosen.mT)).argmin(2)
    members = (owners[:, None] == torch.arange(CLUSTERS, device=owners.device)[:, None]).float()
    means = members @ points / members.sum(2, keepdim=True).clamp(min=1)
    means = torch.unflatten(means, 2, patches.shape[2:])
    steps = means.abs().amax(3, keepdim=True).clamp(min=1e-6) / LEVELS
    spread = (patches - patches.mean(1, keepdim=True)).square().mean(1).add(1e-12).sqrt()
    pooled = functional.normalize(torch.stack([summaries.mean(1), spread], 2), dim=3)
    return (means / steps).round(), steps, owners, pooled.flatten(1, 2)


def _stacked(layers: Sequence[Tensor]) -> Tensor:
    """Each layer's vectors, centred and of length 1. Narrower ones are padded with zeros."""
    width = max(own.shape[-1] for own in layers)
    units = (functional.normalize(own - own.mean(-1, keepdim=True), dim=-1) for own in layers)
    return torch.stack([functional.pad(own, (0, width - own.shape[-1])) for own in units], -2)
