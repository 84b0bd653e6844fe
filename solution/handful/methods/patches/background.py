"""Finds a frame's rare patches, and pools them into features that any head can read."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, unit_rows
from .coreset import Coreset
from .salience import MarkedFrame, Place, Salience

# Each of these was chosen on development draws of the frames suite.
FOCUSES = 0.7, 1.4, 3.0
"""How sharply each pooling favours rare patches."""
PEAKS = 4, 10, 64
"""The numbers of rarest patches whose mean rarity is a feature. The second gives the novelty."""
FLOOR = 1e-3  # Of a rarity, which a copy would make zero.
_MOST_NEIGHBOURS = 4
_FOCUS_WEIGHT, _POOLED_WEIGHT, _OUTPUT_WEIGHT, _PEAK_WEIGHT = 2.0, 1.0, 4.0, 2.0
_MOST_COMPARED, _MOST_CLASSES = 48, 24


class Scale(NamedTuple):
    """The mean and the standard deviation of some numbers among the examples."""

    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, values: Floats) -> "Scale":
        """Of the rows. The spread is never tiny, so that examples which are alike do no harm."""
        return cls(values.mean(axis=0), np.maximum(values.std(axis=0), 0.01))

    def __call__(self, values: Floats) -> Floats:
        return np.asarray((values - self.mean) / self.spread)


@dataclass(frozen=True, eq=False)
class Background:
    """Frames of what is always there. A patch is as *rare* as it is far from all of theirs."""

    frames: Mapping[str, Coreset]
    """By key."""
    groups: Mapping[str, str]
    """By key, the source of each example that shares it with others."""
    rarities: Scale
    peaks: Scale
    salience: Salience | None = None
    """If examples have marks. Patches that are like the marked ones then count as rarer."""

    @classmethod
    def fit(
        cls,
        examples: Mapping[str, Coreset],
        keys: Sequence[str],
        groups: Mapping[str, str],
        marks: Mapping[str, tuple[Hashable, Sequence[Place]]] | None = None,
    ) -> tuple["Background", Floats]:
        """Of the `examples` with those `keys`. It comes with the features of them all.

        `marks` has the class and the marked places of some.
        """
        unit = Scale(np.zeros(1), np.ones(1))
        own = cls({key: examples[key] for key in keys}, groups, unit, unit)
        if marks:
            marked = {
                k: MarkedFrame(examples[k], own.rarity(examples[k], k), at, label, groups.get(k, k))
                for k, (label, at) in marks.items()
            }
            plain = [examples[key] for key in keys if key not in marks]
            own = replace(own, salience=Salience.fit(marked, plain))
        pairs = [(frame, own.rarity(frame, key)) for key, frame in examples.items()]
        rarities = np.concatenate([rarity[frame.counts > 0] for frame, rarity in pairs])
        peaks = np.stack([_peaks(*pair) for pair in pairs])
        own = replace(own, rarities=Scale.of(rarities[:, None]), peaks=Scale.of(peaks))
        return own, np.stack([own._pooled(*pair) for pair in pairs])

    @property
    def neighbours(self) -> int:
        """The frames over which a patch's distance to the nearest of theirs is averaged."""
        count = len(self.frames)
        return max(1, min(max(2, count // 4), _MOST_NEIGHBOURS, count - 1))

    @cached_property
    def bank(self) -> Floats:
        """[frames, clusters, dimensions]."""
        return np.stack([frame.vectors for frame in self.frames.values()])

    def rarity(self, frame: Coreset, key: str) -> Floats:
        """Of each cluster. An example is not compared with itself, or with its group."""
        group, distances = self.groups.get(key, key), _distances(frame, self.bank, self._squares)
        is_other = np.array([self.groups.get(own, own) != group for own in self.frames])
        nearest = np.sort(distances[:, is_other] if is_other.any() else distances, axis=1)
        rarity: Floats = nearest[:, : self.neighbours].mean(axis=1)
        return rarity * self.salience.factors(frame, key) if self.salience else rarity

    def contrast(self, frame: Coreset, key: str) -> float:
        """How many times as rare its rarest patches are as its usual ones."""
        rarity = self.rarity(frame, key)
        return float(np.exp(_peaks(frame, rarity)[1]) / np.median(rarity[frame.owners]))

    def features(self, frame: Coreset, key: str) -> Floats:
        """The `parts_of` it side by side, and last the logarithm of its novelty."""
        return self._pooled(frame, self.rarity(frame, key))

    def attention(self, frame: Coreset, rarity: Floats) -> Floats:
        """[focuses, clusters]: each cluster's share in each pooling."""
        scores = np.where(frame.counts > 0, self.rarities(rarity), -np.inf)
        weights = np.sqrt(frame.counts) * np.exp(np.outer(FOCUSES, scores - scores.max()))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def _pooled(self, frame: Coreset, rarity: Floats) -> Floats:
        focused = (self.attention(frame, rarity) @ frame.vectors).reshape(-1, frame.codes.shape[2])
        peaks = _peaks(frame, rarity)
        # As angles the peaks have length 1 like any part, and a wild one cannot outweigh the rest.
        angles = 2 * np.arctan(self.peaks(peaks) / 4)
        turned = np.concatenate([np.cos(angles), np.sin(angles)]) / np.sqrt(len(PEAKS))
        parts = np.concatenate([unit_rows(focused).ravel(), frame.pooled.ravel(), turned])
        return np.append(unit_rows(parts), peaks[1]).astype(np.float32)

    @cached_property
    def _squares(self) -> Floats:
        return np.asarray(np.einsum("fcd,fcd->fc", self.bank, self.bank))


def parts_of(frame: Coreset) -> list[tuple[int, float]]:
    """The width and the prior weight of each part of its features."""
    _, layers, width = frame.codes.shape
    pooled = [_POOLED_WEIGHT] * (2 * layers - 2) + [_OUTPUT_WEIGHT, _POOLED_WEIGHT]
    weights = [_FOCUS_WEIGHT] * len(FOCUSES) * layers + pooled
    return [*((width, weight) for weight in weights), (2 * len(PEAKS), _PEAK_WEIGHT)]


def plainest(classes: Sequence[Sequence[Coreset]]) -> int:
    """The place of the class that shows least which another lacks: good parts, or empty frames."""
    places = sorted(range(len(classes)), key=lambda at: -len(classes[at]))[:_MOST_CLASSES]
    each = min(5, max(3, _MOST_COMPARED // len(places)))
    banks = {at: np.stack([frame.vectors for frame in classes[at][:each]]) for at in places}
    squares = {at: np.square(bank).sum(axis=2) for at, bank in banks.items()}

    def oddness(own: int, place: int) -> float:
        frame, to_classes = classes[own][place], []
        for at in places:
            distances = _distances(frame, banks[at], squares[at])
            distances = np.delete(distances, place, axis=1) if at == own else distances
            to_classes.append(np.sort(distances, axis=1)[:, :2].mean(axis=1))
        return float(np.exp(_peaks(frame, np.max(to_classes, axis=0))[1]))

    return min(places, key=lambda at: fmean(oddness(at, n) for n in range(len(banks[at]))))


def _distances(frame: Coreset, bank: Floats, squares: Floats) -> Floats:
    """[clusters, frames]: the squared distance to each frame's nearest cluster."""
    vectors = frame.vectors
    gaps = ((-2 * vectors) @ bank.reshape(squares.size, -1).T).reshape(-1, *squares.shape)
    gaps += squares
    return np.asarray(np.maximum(gaps.min(axis=2) + np.square(vectors).sum(1)[:, None], FLOOR))


def _peaks(frame: Coreset, rarity: Floats) -> Floats:
    """The logarithms of the mean rarity of the rarest patches, for each number in `PEAKS`."""
    order, sizes = np.argsort(-rarity), np.array(PEAKS)[:, None]
    counts = frame.counts[order]
    taken = np.clip(sizes - (np.cumsum(counts) - counts), 0, counts)
    return np.asarray(np.log(taken @ rarity[order] / taken.sum(axis=1)))
