"""Answers a monitor's episode with each promoted checkpoint, from features alone."""

import numpy as np

from ..core.arrays import Pixels, gram_of, one_hot
from ..core.choices import Mode
from ..core.episodes import Episode, Monitor
from ..heads.base import Tasks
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
        tasks = Tasks(gram[None], one_hot(episode.support_labels, len(episode.class_ids))[None])
        scores = checkpoint.member.readout.log_probabilities(tasks, self._mode)[0]
        loss = -scores[np.arange(len(scores)), episode.query_labels].mean()
        self._monitor.report(np.exp(scores), float(loss))
