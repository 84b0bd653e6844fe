"""The nearest class mean (Snell et al. 2017)."""

from ..core.arrays import Floats
from ..core.choices import Mode
from .base import Head, Tasks


class Prototypes(Head):
    kind = "prototypes"

    def logits(self, tasks: Tasks, mode: Mode) -> Floats:
        size, means = tasks.support_size, tasks.class_means
        to_means = tasks.centred_on_support().gram[:, :, :size] @ means
        mean_squares = (means * to_means[:, :size]).sum(axis=1, keepdims=True)
        logits: Floats = to_means[:, size:] - mean_squares / 2
        return logits
