"""When a worker stops training."""

from handful.core.deadline import Deadline
from handful.training.worker.pace import Pace


def test_one_slow_step_does_not_end_training_but_a_slow_pace_does():
    pace = Pace(checks=1, max_steps=None, deadline=Deadline(4, lambda: 0.0))
    pace.record_step(0.1)
    pace.record_step(5)
    assert pace.reason_to_stop() is None
    pace.record_step(5)
    assert pace.reason_to_stop() == "used its time"
