"""The nearest class mean (Snell et al. 2017)."""

from .base import InductiveHead, LinearMap, SupportSets


class Prototypes(InductiveHead):
    """Scores a class by the squared distance to the mean of its support images."""

    kind = "prototypes"

    def solve(self, support: SupportSets) -> LinearMap:
        means = support.class_means
        return LinearMap(means, -(means * (support.gram @ means)).sum(axis=1, keepdims=True) / 2)
