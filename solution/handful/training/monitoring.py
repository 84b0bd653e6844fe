"""Answers a monitor's episode with each promoted checkpoint, from features alone."""

import numpy as np

from ..core.arrays import Pixels, gram_of, one_hot
from ..core.choices import Mode
from ..core.episodes import Episode, Monitor
from ..heads.base import split_gram
from ..worker.messages import Checkpoint


class Watch:
    def __init__(self, monitor: Monitor | None, mode: Mode) -> None:
        self._monitor, self._mode = monitor, mode
        self._episode: Episode | None = None

    def extend(self, pool: Pixels) -> Pixels:
        """Workers embed the episode after the pool, where no panel episode points."""
        self._episode = self._monitor.episode() if self._monitor else None
        return pool if self._episode is None else np.concatenate([pool, self._episode.images])

    def report(self, checkpoint: Checkpoint) -> None:
        episode = self._episode
        if self._monitor is None or episode is None:
            return
        gram = gram_of(checkpoint.features[-len(episode.image_classes) :])
        labels = one_hot(episode.support_labels, len(episode.class_ids))
        support, queries = split_gram(gram[None], labels[None])
        readout, mode = checkpoint.member.readout, self._mode
        scores = readout.log_probabilities(readout.heads[mode].fit(support, mode)(queries), mode)[0]
        loss = -scores[np.arange(len(scores)), episode.query_labels].mean()
        self._monitor.report(np.exp(scores), float(loss))
