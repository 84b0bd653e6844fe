"""The base images that a learner embeds at full resolution for its metric, after training."""

from collections.abc import Callable

import numpy as np

from handful.core.arrays import Floats, Integers, unit_rows
from handful.methods.learners.base import Step

# Features from training steps of fewer pixels make a worse metric than so many at full resolution.
METRIC_IMAGES, _FEWEST_IMAGES = 420, 280
FROM_STEPS = 800

Labelled = tuple[Floats, Integers]


class MetricPass:
    """Goes a batch at a time, so that its worker stays free to answer and to stop."""

    def __init__(self, embed_batch: Callable[[], Step]) -> None:
        self._embed_batch = embed_batch
        self._batches: list[Labelled] = []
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

    def gathered(self) -> Labelled | None:
        """Features and their classes, or None if it was cut short with too few."""
        if self._count < (1 if self._has_run_out else _FEWEST_IMAGES):
            return None
        features, class_ids = map(np.concatenate, zip(*self._batches, strict=True))
        return features, class_ids


def with_last_steps(gathered: Labelled, steps: Labelled | None) -> Labelled:
    """Adds the features of the last training steps, which show what augmentation changes.

    They move to the same centre and count as other classes, so that the metric learns nothing
    from the difference in resolution.
    """
    if steps is None:
        return gathered
    features, class_ids = unit_rows(gathered[0]), gathered[1]
    small, small_ids = (own[-FROM_STEPS:] for own in steps)
    moved = small - small.mean(axis=0) + features.mean(axis=0)
    other_ids = class_ids.max() + 1 + small_ids
    return np.concatenate([features, moved]), np.concatenate([class_ids, other_ids])
