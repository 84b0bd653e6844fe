"""Learns from marks on the examples which patches matter, by linear discriminant analysis."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, gram_of
from .coreset import Coreset

Place = tuple[float, float, float, float]
"""A mark's left, top, width and height, in shares of its frame's. A point has no size."""

# Each of these was chosen on development draws of the frames suite.
GAIN, MOST_SCORE = 0.08, 40.0
"""A patch's rarity grows by a factor of e ** (GAIN * score), in standard deviations."""
_SHRINKAGE = 2.0
_BOX_REACH, _POINT_REACH = 0.6, 4.0  # Patches.
_BOX_FOCUS, _POINT_FOCUS = 2, 4  # Powers of rarity. A point says less of which patches are meant.
_OUTSIDE = 0.1
_MOST_UNMARKED = 64  # Frames.


class MarkedFrame(NamedTuple):
    """An example that has marks."""

    coreset: Coreset
    rarity: Floats
    places: Sequence[Place]
    label: Hashable
    group: str


@dataclass(frozen=True)
class Salience:
    """For each marked class, the direction in which its marked patches leave all others."""

    weights: Floats
    """[dimensions + 1, classes]. The last row is the bias."""
    held_out: Mapping[str, Floats]
    """By key, a marked example's factors from a fit without its group."""

    @classmethod
    def fit(cls, marked: Mapping[str, MarkedFrame], plain: Sequence[Coreset]) -> "Salience":
        """The `plain` frames, and whatever lies outside the marks, show what does not matter."""
        frames = list(marked.values())
        shares = [_shares(own) for own in frames]
        outside = [(own, own.counts > 0) for own in plain]
        for (own, *_), (inside, _) in zip(frames, shares, strict=True):
            outside.append((own, (own.counts > 0) & (inside < _OUTSIDE)))
        others = np.vstack([own.vectors[rows] for own, rows in outside[:_MOST_UNMARKED]])
        others = others if len(others) > 1 else np.vstack([own.coreset.vectors for own in frames])
        mean = others.mean(axis=0)
        covariance = gram_of((others - mean).T) / len(others)
        floor = _SHRINKAGE * max(np.trace(covariance) / len(mean), 1e-9) * np.eye(len(mean))
        means = [w @ own.coreset.vectors for own, (_, w) in zip(frames, shares, strict=True)]
        directions = np.linalg.solve(covariance + floor, (np.stack(means) - mean).T)
        spreads = directions.T @ (covariance + floor / 1000) @ directions

        def weights_without(group: str | None) -> Floats:
            kept = dict.fromkeys(own.label for own in frames if own.group != group)
            rows = [[own.label == label and own.group != group for label in kept] for own in frames]
            members = np.reshape(rows, (len(frames), len(kept))).astype(float)
            sums = directions @ members / np.sqrt(1e-12 + (members * (spreads @ members)).sum(0))
            return np.vstack([sums, -mean @ sums]).astype(np.float32)

        held_out = {k: _factors(x.coreset, weights_without(x.group)) for k, x in marked.items()}
        return cls(weights_without(None), held_out)

    def factors(self, frame: Coreset, key: str) -> Floats:
        """What multiplies the rarity of each of its clusters."""
        return self.held_out[key] if key in self.held_out else _factors(frame, self.weights)


def _factors(frame: Coreset, weights: Floats) -> Floats:
    if not weights.size:
        return np.ones(len(frame.codes), np.float32)
    scores = (frame.vectors @ weights[:-1] + weights[-1]).max(axis=1)
    return np.asarray(np.exp(GAIN * scores.clip(-MOST_SCORE, MOST_SCORE)))


def _shares(frame: MarkedFrame) -> tuple[Floats, Floats]:
    """How much of each cluster lies in a mark, and its share of what the marks show."""
    owners, counts = frame.coreset.owners, frame.coreset.counts
    middles, nearness = np.moveaxis(np.indices(owners.shape), 0, 2) + 0.5, np.zeros(owners.shape)
    for left, top, width, height in frame.places:
        centre, half = np.multiply(
            [(top + height / 2, left + width / 2), (height / 2, width / 2)], owners.shape
        )
        gaps = np.square(np.maximum(np.abs(middles - centre) - half, 0)).sum(axis=2)
        reach = _BOX_REACH if width else _POINT_REACH
        nearness = np.maximum(nearness, np.exp(-gaps / (2 * reach**2)))
    inside = np.bincount(owners.ravel(), nearness.ravel(), len(counts)) / np.maximum(counts, 1)
    focus = _BOX_FOCUS if all(own[2] for own in frame.places) else _POINT_FOCUS
    weights = inside**1.5 * np.sqrt(counts) * frame.rarity.astype(float) ** focus
    return inside, weights / weights.sum()
