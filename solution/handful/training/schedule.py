"""Shares the remaining time among learners."""

from collections.abc import Mapping
from dataclasses import dataclass

_BISECTIONS = 40


@dataclass(frozen=True)
class Claim:
    weight: float
    used: float


def share_time(claims: Mapping[str, Claim], slots: int, seconds_left: float) -> dict[str, float]:
    """Each learner's further seconds, so that its total is in proportion to its weight.

    None can use more than `seconds_left`; what it cannot use goes to the others.
    """
    if len(claims) <= slots:
        return dict.fromkeys(claims, seconds_left)

    def further(level: float) -> dict[str, float]:
        return {
            name: min(seconds_left, max(0.0, level * claim.weight - claim.used))
            for name, claim in claims.items()
        }

    low = 0.0
    high = max(((seconds_left + c.used) / c.weight for c in claims.values()), default=0.0)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if sum(further(middle).values()) > slots * seconds_left:
            high = middle
        else:
            low = middle
    return further(low)
