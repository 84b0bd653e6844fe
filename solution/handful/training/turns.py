"""Which of the learners that share a device may compute now."""

from collections.abc import Callable, Mapping, Sequence

from .learner_state import LearnerState, Phase


def give_turns(
    group: Sequence[LearnerState],
    further: Mapping[str, float],
    slots: int,
    head_start: float,
    is_stuck: Callable[[LearnerState], bool],
    is_held_back: Callable[[str], bool],
) -> None:
    """Those with the most time still owed go first, which lets all finish by the deadline.

    `head_start` is how far one may get ahead before it gives way. A stuck one holds no slot.
    """
    moving = [learner for learner in group if not is_stuck(learner)]
    able = [learner for learner in moving if not is_held_back(learner.name)]
    able.sort(key=lambda t: -(further[t.name] + head_start * t.has_turn))
    wanted = able[:slots]
    for learner in group:
        learner.has_turn &= learner in wanted
    free = slots - sum(t.has_turn or t.unanswered > 0 for t in moving)
    for learner in wanted:
        if not learner.has_turn and (learner.unanswered or free > 0):
            free -= not learner.unanswered
            learner.has_turn = True


def let_finish(group: Sequence[LearnerState], seconds_left: float) -> None:
    """Sharing a slot is better than losing unvalidated training."""
    for learner in group:
        due = learner.phase is Phase.TRAINING and seconds_left < 1.5 * learner.check_seconds
        learner.has_turn |= due
        if not learner.has_turn:
            learner.idle_since = None
