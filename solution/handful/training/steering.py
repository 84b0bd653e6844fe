"""Carries out the orders of the control file."""

from ..core.deadline import Deadline
from ..core.errors import HandfulError
from ..runs.budget import Budget
from ..runs.control import Control, Orders
from ..runs.events import Journal
from .learner_state import Phase
from .roster import Team


class Steering:
    def __init__(self, team: Team, budget: Budget, journal: Journal) -> None:
        self._team, self._budget, self._journal = team, budget, journal
        self._asked_to_stop = False
        self.stop_by: Deadline | None = None
        """Set once learners are to validate and stop."""

    def follow(self, control: Control) -> None:
        try:
            if orders := control.poll({t.name: t.spec.settings for t in self._team.trainees}):
                self._obey(orders)
        except HandfulError as error:
            self._journal.record("control_ignored", text=f"Ignored: {error}")
        if self._asked_to_stop and self.stop_by is None and self._team.scored:
            self._wind_up()

    def _obey(self, orders: Orders) -> None:
        team = self._team
        if not any(t.active or t.best for t in team.trainees if t.name not in orders.drop):
            raise HandfulError("dropping those learners would leave none.")
        limit, now = orders.time_limit or self._budget.total, self._budget.elapsed
        if limit < self._budget.total and limit - now < self._budget.reserve(
            team.weight_bytes, limit
        ):
            raise HandfulError(
                f"time_limit counts from the start, {now:.0f} s ago, so {limit:g} s is too near. "
                'Use "stop" to end now.'
            )
        given = orders.model_dump(exclude_defaults=True)
        self._journal.record("control", **given, text=f"Following the control file: {given}")
        for trainee in team.trainees:
            trainee.learning_rate = orders.learning_rate.get(trainee.name, trainee.learning_rate)
            if trainee.name in orders.drop and trainee.outcome != "was dropped":
                trainee.best, trainee.failure = None, ""
                team.finish(trainee, "was dropped")
        if orders.time_limit is not None:
            self._budget.change_limit(orders.time_limit)
        self._asked_to_stop |= orders.stop
        team.changed = True

    def _wind_up(self) -> None:
        for trainee in self._team.active:
            if trainee.phase is not Phase.TRAINING or trainee.best is None:
                self._team.finish(trainee, "was stopped")
        checks = sum(trainee.check_seconds for trainee in self._team.active)
        self.stop_by = self._budget.stop_end(checks)
