"""Which of the learners that share a device may compute now."""

from collections.abc import Callable, Mapping, Sequence

from .learner_state import Phase, Trainee


def give_turns(
    group: Sequence[Trainee],
    further: Mapping[str, float],
    slots: int,
    head_start: float,
    is_stuck: Callable[[Trainee], bool],
    is_held_back: Callable[[str], bool],
) -> None:
    """Those with the most time still owed go first, which lets all finish by the deadline.

    `head_start` is how far one may get ahead before it gives way. A stuck one holds no slot.
    """
    moving = [trainee for trainee in group if not is_stuck(trainee)]
    able = [trainee for trainee in moving if not is_held_back(trainee.name)]
    able.sort(key=lambda t: -(further[t.name] + head_start * t.has_turn))
    wanted = able[:slots]
    for trainee in group:
        trainee.has_turn &= trainee in wanted
    free = slots - sum(t.has_turn or t.unanswered > 0 for t in moving)
    for trainee in wanted:
        if not trainee.has_turn and (trainee.unanswered or free > 0):
            free -= not trainee.unanswered
            trainee.has_turn = True


def let_finish(group: Sequence[Trainee], seconds_left: float) -> None:
    """Sharing a slot is better than losing unvalidated training."""
    for trainee in group:
        due = trainee.phase is Phase.TRAINING and seconds_left < 1.5 * trainee.check_seconds
        trainee.has_turn |= due
        if not trainee.has_turn:
            trainee.idle_since = None
