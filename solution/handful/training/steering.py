"""The control file, through which a user steers a live run."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from handful.core.deadline import Deadline
from handful.core.errors import HandfulError
from handful.core.settings import Settings, nearest, parse_settings
from handful.model.config.hyperparameters import read_values
from .learner_state import Phase
from .roster import Roster
from .runs.budget import Budget
from .runs.events import EventLog


class Commands(Settings):
    """The contents of a control file."""

    stop: bool = False
    drop: list[str] = []
    learning_rate: dict[str, Annotated[float, Field(gt=0)]] = {}
    time_limit: float | None = Field(default=None, gt=0)


class Steering:
    """A reader of the control file that applies its commands to the learners and the budget."""

    def __init__(self, roster: Roster, budget: Budget, log: EventLog) -> None:
        self._roster, self._budget, self._log = roster, budget, log
        self._seen: tuple[int, int] | None = None
        self._asked_to_stop = False
        self.stop_by: Deadline | None = None
        """Set once learners are to validate and stop."""

    def poll(self, path: Path) -> None:
        stamp, earlier = _stamp(path), self._seen
        self._seen = stamp
        try:
            if stamp not in (None, earlier):
                self._apply(self._read(path))
        except HandfulError as error:
            self._log.record("control_ignored", text=f"Ignored: {error}")
        if self._asked_to_stop and self.stop_by is None and self._roster.scored:
            self._begin_stopping()

    def _read(self, path: Path) -> Commands:
        values = read_values(path, "control file")
        settings = {learner.name: learner.spec.settings for learner in self._roster.learners}
        try:
            commands = parse_settings(Commands, values, "")
            for name in (*commands.drop, *commands.learning_rate):
                if name not in settings:
                    raise HandfulError(f"no learner is named {name!r}. {nearest(name, settings)}")
                if name in commands.learning_rate and "learning_rate" not in settings[name]:
                    raise HandfulError(f"{name} has no learning rate.")
        except HandfulError as error:
            raise HandfulError(f"{path}: {error}") from None
        return commands

    def _apply(self, commands: Commands) -> None:
        roster = self._roster
        if not any(
            one.active or one.best for one in roster.learners if one.name not in commands.drop
        ):
            raise HandfulError("dropping those learners would leave none.")
        limit, now = commands.time_limit or self._budget.total, self._budget.elapsed
        reserve = self._budget.reserve(roster.weight_bytes, limit)
        if limit < self._budget.total and limit - now < reserve:
            raise HandfulError(
                f"time_limit counts from the start, {now:.0f} s ago, so {limit:g} s is too near. "
                'Use "stop" to end now.'
            )
        given = commands.model_dump(exclude_defaults=True)
        self._log.record("control", **given, text=f"Following the control file: {given}")
        for learner in roster.learners:
            learner.learning_rate = commands.learning_rate.get(learner.name, learner.learning_rate)
            if learner.name in commands.drop and learner.outcome != "was dropped":
                learner.best, learner.failure = None, ""
                roster.finish(learner, "was dropped")
        if commands.time_limit is not None:
            self._budget.change_limit(commands.time_limit)
        self._asked_to_stop |= commands.stop
        roster.changed = True

    def _begin_stopping(self) -> None:
        for learner in self._roster.active:
            if learner.phase is not Phase.TRAINING or learner.best is None:
                self._roster.finish(learner, "was stopped")
        checks = sum(learner.check_seconds for learner in self._roster.active)
        self.stop_by = self._budget.stop_end(checks)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    # Editors and shells empty a file before they write it.
    return (status.st_mtime_ns, status.st_size) if status.st_size else None
