"""Words for learners that did not finish, and for a run that has no model."""

from collections.abc import Sequence

from ..core.errors import WEIGHTS_REMEDY
from ..runs.budget import Budget
from ..runs.events import EventLog
from .learner_state import LearnerState, Phase


def last_words(learner: LearnerState, budget: Budget, log: EventLog, lost: str | None) -> str:
    if learner.phase is Phase.STANDBY:
        return "was not needed"
    if lost:
        return "lost its cluster"
    silent = budget.elapsed - learner.heard_at
    if learner.phase is Phase.STARTING and silent > budget.slow_start:
        outcome = f"did not start in {silent:.0f} s. Was a download stalled? {WEIGHTS_REMEDY}"
        log.record("note", text=f"{learner.name} {outcome}")
        return outcome
    return "ran out of time" if learner.device else "had no device to run on"


def why_no_model(
    learners: Sequence[LearnerState], budget: Budget, lost: str | None, had_validation: bool
) -> str:
    if lost:
        return f"{lost}, before any learner was scored."
    lines = [f"{t.name}: {t.failure.strip() or t.outcome}" for t in learners]
    if all(learner.failure or "unreadable" in learner.outcome for learner in learners):
        return "\n".join(["Every learner failed.", *lines])
    if not had_validation:
        return f"The validation stream gave no episode in {budget.elapsed:.0f} s."
    problem = f"No learner was scored within {budget.total:.0f} s: raise the time limit."
    return "\n".join([problem, *lines])
