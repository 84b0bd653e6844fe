"""The timing of one learner's training. A check is one validation of the learner."""

import math
from dataclasses import dataclass

from handful.core.deadline import Deadline

_NEVER = Deadline(math.inf)
_SAFETY = 1.2
_TRAINING_A_CHECK = 10  # Between two checks, train at least this many times as long as one takes.


@dataclass
class Pace:
    """A worker's measured step and check times, which decide when it validates and stops.

    With `max_steps`, steps decide and the clock only enforces the deadline.
    """

    checks: int
    max_steps: int | None
    step: int = 0
    progress: float = 0.0
    used: float = 0.0
    allowance: float = math.inf
    deadline: Deadline = _NEVER
    check_seconds: float = 0.0
    metric_seconds: float = 0.0
    """Set aside for learning a metric after the last training step."""
    step_seconds: float = 0.0
    previous_step: float = math.inf
    unchecked_steps: int = 0
    unchecked_seconds: float = 0.0

    def seconds_left(self) -> float:
        if self.max_steps is not None:
            return self.deadline.left
        return min(self.allowance - self.used, self.deadline.left)

    def training_left(self) -> float:
        """What remains after setting aside one more step, the metric and the last check."""
        owed = _SAFETY * (self.check_seconds + self.step_seconds) + self.metric_seconds
        return self.seconds_left() - owed

    def record_step(self, seconds: float) -> None:
        self.step += 1
        self.unchecked_steps += 1
        self.unchecked_seconds += seconds
        # One slow step is usually set-up that will not recur; two in a row are the pace.
        self.step_seconds = max(min(seconds, self.previous_step), 0.8 * self.step_seconds)
        self.previous_step = seconds
        if self.max_steps is not None:
            self.progress = min(1.0, self.step / self.max_steps)
        else:
            # A share of what remains, so that progress never goes back when the allowance grows.
            remaining = max(0.0, self.training_left())
            self.progress += (1 - self.progress) * seconds / max(seconds + remaining, 1e-9)

    def record_check(self, seconds: float) -> None:
        self.check_seconds = seconds
        self.unchecked_steps, self.unchecked_seconds = 0, 0.0

    def reason_to_stop(self) -> str | None:
        if self.max_steps is not None and self.step >= self.max_steps:
            return "reached its step cap"
        return "used its time" if self.training_left() <= 0 else None

    def check_due(self) -> bool:
        if self.max_steps is not None:
            return self.unchecked_steps >= math.ceil(self.max_steps / self.checks)
        interval = max(self.allowance / self.checks, _TRAINING_A_CHECK * self.check_seconds)
        worthwhile = self.training_left() > self.check_seconds + interval / 2
        return worthwhile and self.unchecked_seconds >= interval
