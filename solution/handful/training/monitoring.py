"""Progress reports for a host that plots training as it goes."""

import numpy as np

from handful.core.arrays import Pixels, gram_of, one_hot
from handful.core.choices import Mode
from handful.core.episodes import Episode, Monitor
from handful.methods.heads.base import split_gram
from .worker.messages import Checkpoint


class MonitorReporter:
    """A reporter that answers a `Monitor`'s episode with each new checkpoint's features."""

    def __init__(self, monitor: Monitor | None, mode: Mode) -> None:
        self._monitor, self._mode = monitor, mode
        self._episode: Episode | None = None

    def extend(self, images: Pixels) -> Pixels:
        """Append the episode's images to the validation images, so that workers embed both."""
        self._episode = self._monitor.episode() if self._monitor else None
        return images if self._episode is None else np.concatenate([images, self._episode.images])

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
