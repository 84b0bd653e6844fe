"""Says when time or a fault has left a result that may be worse than no training at all."""

import math
from collections.abc import Collection, Iterator, Sequence

from handful.model.config.hyperparameters import Config
from .learner_state import LearnerState

ENOUGH = 0.75
"""Of the resolution, or of the examples: with less, a result is taken to fall short."""


def lost_ground(
    learners: Sequence[LearnerState],
    usable: Collection[str],
    config: Config,
    inherited: Collection[str] = (),
) -> Iterator[str]:
    """A phrase for each frozen, pretrained learner that is not `usable`, or saw too few pixels.

    These are what the instant answer has. If there are none, it is enough that one pretrained
    learner is left. What the user chose is no loss: a dropped learner, a latency limit, or the
    resolution of a member that is `inherited` from a model.
    """
    meant = [one for one in learners if one.spec.pretrained and not one.spec.waits]
    meant = [one for one in meant if one.outcome != "was dropped"]
    has_one = any(one.spec.pretrained and one.name in usable for one in learners)
    for learner in meant:
        if learner.best is None or learner.name not in usable:
            if learner.spec.frozen or not has_one:
                yield f"{learner.name} is left out ({learner.outcome.rstrip('.')})"
        elif (
            learner.spec.frozen
            and learner.name not in inherited
            and config.latency_limit == math.inf
        ):
            side, sides = (
                learner.best.member.blueprint["resolution"],
                learner.spec.settings["resolution"],
            )
            if sides != "native" and len(sides) > 1 and side < ENOUGH * max(sides):
                yield f"{learner.name} had time for {side} px instead of {max(sides)}"


def shortfall(losses: Sequence[str], learners: Sequence[LearnerState]) -> str | None:
    """The warning for those losses, if there are any."""
    if not losses:
        return None
    has_failed = any(one.failure and one.spec.pretrained and not one.spec.waits for one in learners)
    remedy = "Put the failure right" if has_failed else "Allow more time"
    return (
        "This result may be less accurate than the instant answer, which needs no training: "
        f"{'; '.join(losses)}. {remedy}, or use `handful predict --support` alone."
    )
