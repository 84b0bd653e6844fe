"""Scores logits against the labels of validation episodes, and keeps them in tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from handful.core.arrays import Floats, log_softmax, one_hot
from .episodes import EpisodeBatch
from .temperature import best_scales, smoothed

LogitTable = Mapping[int, Floats]
"""From episode id to log-probabilities [Q, N]. Tables are always joined on the id."""

_SMOOTHING = 0.005
_SCALES = np.geomspace(1e-3, 1e4, 512)


@dataclass(frozen=True)
class Score:
    """Accuracy and loss on some episodes, with the logit scale that gave the least loss."""

    accuracy: float
    loss: float
    """Cross-entropy after calibration: a finer measure than accuracy on few images."""
    scale: float

    def beats(self, other: "Score") -> bool:
        return self.loss < other.loss


def to_table(batches: Sequence[EpisodeBatch], scores: Sequence[Floats]) -> dict[int, Floats]:
    return {
        episode: rows.astype(np.float32)
        for batch, stacked in zip(batches, scores, strict=True)
        for episode, rows in zip(batch.ids, stacked, strict=True)
    }


def look_up(table: LogitTable, batch: EpisodeBatch) -> Floats:
    return np.stack([table[episode] for episode in batch.ids])


def hits(logits: Floats, batch: EpisodeBatch) -> Floats:
    """[E, Q]: 1 where right. A tie shares its credit, so that class position cannot matter."""
    top = logits == logits.max(axis=-1, keepdims=True)
    return np.asarray((top * one_hot(batch.query_labels, batch.ways)).sum(-1) / top.sum(-1))


def score(batches: Sequence[EpisodeBatch], logits: Sequence[Floats]) -> Score:
    pairs = list(zip(logits, batches, strict=True))
    targets = [smoothed(batch.query_labels, batch.ways, _SMOOTHING) for batch in batches]
    pooled = ([x.reshape(1, -1, x.shape[-1]) for x in own] for own in (logits, targets))
    scale = float(best_scales(next(pooled), next(pooled), _SCALES)[0])
    losses = [
        -(target * log_softmax(scale * scores)).sum(axis=2).mean(axis=1)
        for scores, target in zip(logits, targets, strict=True)
    ]
    accuracies = [hits(scores, batch).mean(axis=1) for scores, batch in pairs]
    accuracy, loss = (float(np.concatenate(own).mean()) for own in (accuracies, losses))
    return Score(accuracy, loss, scale)
