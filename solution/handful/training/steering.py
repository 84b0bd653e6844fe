"""Carries out the orders of the control file."""

from ..core.deadline import Deadline
from ..core.errors import HandfulError
from ..runs.budget import Budget
from ..runs.control import Control, Orders
from ..runs.events import EventLog
from .learner_state import Phase
from .roster import Roster


class Steering:
    def __init__(self, roster: Roster, budget: Budget, log: EventLog) -> None:
        self._roster, self._budget, self._log = roster, budget, log
        self._asked_to_stop = False
        self.stop_by: Deadline | None = None
        """Set once learners are to validate and stop."""

    def follow(self, control: Control) -> None:
        try:
            if orders := control.poll({t.name: t.spec.settings for t in self._roster.learners}):
                self._obey(orders)
        except HandfulError as error:
            self._log.record("control_ignored", text=f"Ignored: {error}")
        if self._asked_to_stop and self.stop_by is None and self._roster.scored:
            self._wind_up()

    def _obey(self, orders: Orders) -> None:
        roster = self._roster
        if not any(t.active or t.best for t in roster.learners if t.name not in orders.drop):
            raise HandfulError("dropping those learners would leave none.")
        limit, now = orders.time_limit or self._budget.total, self._budget.elapsed
        if limit < self._budget.total and limit - now < self._budget.reserve(
            roster.weight_bytes, limit
        ):
            raise HandfulError(
                f"time_limit counts from the start, {now:.0f} s ago, so {limit:g} s is too near. "
                'Use "stop" to end now.'
            )
        given = orders.model_dump(exclude_defaults=True)
        self._log.record("control", **given, text=f"Following the control file: {given}")
        for learner in roster.learners:
            learner.learning_rate = orders.learning_rate.get(learner.name, learner.learning_rate)
            if learner.name in orders.drop and learner.outcome != "was dropped":
                learner.best, learner.failure = None, ""
                roster.finish(learner, "was dropped")
        if orders.time_limit is not None:
            self._budget.change_limit(orders.time_limit)
        self._asked_to_stop |= orders.stop
        roster.changed = True

    def _wind_up(self) -> None:
        for learner in self._roster.active:
            if learner.phase is not Phase.TRAINING or learner.best is None:
                self._roster.finish(learner, "was stopped")
        checks = sum(learner.check_seconds for learner in self._roster.active)
        self.stop_by = self._budget.stop_end(checks)
