"""Scheduling: which device each learner gets, how much time, and whose turn it is to compute."""

from collections.abc import Callable, Mapping, Sequence

from handful.core.devices import WORTH_MOVING, Device
from .learner_state import LearnerState, Phase

_BISECTIONS = 40


def best_device(
    learner: LearnerState, others: Sequence[LearnerState], devices: Sequence[Device]
) -> Device | None:
    """Of the devices that `learner` can use, the one where it would get the most done."""
    able = filter(learner.request.met_by, devices)
    return min(able, key=lambda device: _load(device, learner, others), default=None)


def better_device(
    learner: LearnerState, others: Sequence[LearnerState], devices: Sequence[Device]
) -> Device | None:
    """A device so much less loaded than its own that moving there is worth a restart."""
    here, there = learner.device, best_device(learner, others, devices)
    if here is None or there is None:
        return None
    gain = _load(there, learner, others) / _load(here, learner, others)
    return there if gain <= WORTH_MOVING else None


def _load(device: Device, learner: LearnerState, others: Sequence[LearnerState]) -> float:
    beside = (other for other in others if other.device == device and other is not learner)
    return (learner.spec.share + sum(other.spec.share for other in beside)) / device.power


def share_time(
    weights: Mapping[str, float], used: Mapping[str, float], slots: int, seconds_left: float
) -> dict[str, float]:
    """Each learner's further seconds, so that with those `used` they follow the `weights`.

    None can use more than `seconds_left`; what it cannot use goes to the others.
    """
    if len(weights) <= slots:
        return dict.fromkeys(weights, seconds_left)

    def further(level: float) -> dict[str, float]:
        return {n: min(seconds_left, max(0.0, level * w - used[n])) for n, w in weights.items()}

    low, high = 0.0, max((seconds_left + used[name]) / weights[name] for name in weights)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if sum(further(middle).values()) > slots * seconds_left:
            high = middle
        else:
            low = middle
    return further(low)


def give_turns(
    group: Sequence[LearnerState],
    moving: Sequence[LearnerState],
    further: Mapping[str, float],
    slots: int,
    seconds_left: float,
    head_start: float,
    is_held_back: Callable[[str], bool],
) -> None:
    """Set `has_turn` on the learners of one device that may compute now.

    Those owed the most time go first, which lets all finish by the deadline. `head_start` is how
    far one may get ahead before it gives way. Only those `moving` hold slots; the rest are stuck.
    """
    able = [learner for learner in moving if not is_held_back(learner.name)]
    able.sort(
        key=lambda one: (one.goes_first, further[one.name] + head_start * one.has_turn),
        reverse=True,
    )
    wanted = able[:slots]
    for learner in group:
        learner.has_turn &= learner in wanted
    free = slots - sum(one.has_turn or one.unanswered > 0 for one in moving)
    for learner in wanted:
        if not learner.has_turn and (learner.unanswered or free > 0):
            free -= not learner.unanswered
            learner.has_turn = True
    for learner in group:  # Near the end, sharing a slot is better than going unvalidated.
        due = learner.phase is Phase.TRAINING and seconds_left < 1.5 * learner.check_seconds
        learner.has_turn |= due
        if not learner.has_turn:
            learner.idle_since = None
