"""The base images that a learner embeds at full resolution for its metric, after training."""

from collections.abc import Callable

import numpy as np

from handful.core.arrays import Floats, Integers
from handful.methods.learners.base import Step

# Features from training steps of fewer pixels make a worse metric than so many at full resolution.
METRIC_IMAGES, _FEWEST_IMAGES = 420, 280


class MetricPass:
    """Goes a batch at a time, so that its worker stays free to answer and to stop."""

    def __init__(self, embed_batch: Callable[[], Step]) -> None:
        self._embed_batch = embed_batch
        self._batches: list[tuple[Floats, Integers]] = []
        self._count, self._has_run_out = 0, False
        self.has_begun = False

    def advance(self) -> None:
        step = self._embed_batch()
        self.has_begun, self._has_run_out = True, step.done
        if step.features is not None and step.class_ids is not None:
            self._batches.append((step.features, step.class_ids))
            self._count += len(step.features)

    @property
    def is_done(self) -> bool:
        return self._has_run_out or self._count >= METRIC_IMAGES

    def gathered(self) -> tuple[Floats, Integers] | None:
        """Features and their classes, or None if it was cut short with too few."""
        if self._count < (1 if self._has_run_out else _FEWEST_IMAGES):
            return None
        features, class_ids = map(np.concatenate, zip(*self._batches, strict=True))
        return features, class_ids
