"""A learner of your own: histograms of edge directions, centred on the base classes.

python run.py --config examples/edge_learner.json5
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import handful


class EdgeSettings(handful.Settings):
    cells: int = Field(default=4, ge=1, le=16)
    directions: int = Field(default=8, ge=2)
    episodes: int = Field(default=30, ge=1)


class EdgeLearner(handful.Learner):
    Settings = EdgeSettings

    def __init__(self, settings: EdgeSettings, setup: handful.Setup) -> None:
        super().__init__(settings, setup)
        self.mean = np.zeros(settings.cells**2 * settings.directions)
        self.seen = 0

    def embed(self, images: NDArray[np.uint8]) -> NDArray[np.float64]:
        return self._histograms(images) - self.mean

    def train(self, episode: handful.Episode, progress: float) -> handful.Step:
        histograms = self._histograms(episode.images)
        self.seen += 1
        self.mean += (histograms.mean(axis=0) - self.mean) / self.seen
        # Given the features of base images, Handful learns a metric on top of them.
        return handful.Step(
            features=histograms - self.mean,
            class_ids=episode.image_classes,
            done=self.seen >= self.settings.episodes,
        )

    def state(self) -> dict[str, NDArray[Any]]:
        return {"mean": self.mean, "seen": np.array(self.seen)}

    def load_state(self, state: dict[str, NDArray[Any]]) -> None:
        self.mean, self.seen = state["mean"].copy(), int(state["seen"])

    def _histograms(self, images: NDArray[np.uint8]) -> NDArray[np.float64]:
        cells, directions = self.settings.cells, self.settings.directions
        down, right = np.gradient(images.mean(axis=3), axis=(1, 2))
        direction = (np.arctan2(down, right) / (2 * np.pi) * directions).round() % directions
        image, row, column = np.indices(down.shape)
        cell = row * cells // down.shape[1] * cells + column * cells // down.shape[2]
        bins = (image * cells**2 + cell) * directions + direction.astype(int)
        totals = np.bincount(
            bins.ravel(), np.hypot(down, right).ravel(), len(images) * self.mean.size
        )
        return np.sqrt(totals.reshape(len(images), -1), dtype=np.float64)
