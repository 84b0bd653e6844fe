"""A clock for budgets that stands still until a test moves it, however busy the machine is."""

import time
from functools import partial

import tiny_learners
from handful.core.deadline import Deadline
from handful.sorting.learning import options
from handful.training.backends.base import Backend
from handful.training.runs.events import EventLog
from handful.training.worker import episode_worker, learner_worker

_REAL_PATIENCE = 100


class DrivenClock:
    """Give it to `meta_fit`, and say with `runs_once` when the run has nothing left to wait for.

    From then on, a wait for a worker returns at once and adds its timeout to the clock. So
    `elapsed` is as long as the run chose to wait, and a run that overstays its limit shows it.
    """

    def __init__(self, monkeypatch):
        self.elapsed, self.logged, self.heard = 0.0, [], []
        self._start, self._monkeypatch = time.monotonic(), monkeypatch
        self.runs_once(lambda: False)
        record, next_event = EventLog.record, Backend.next_event

        def noting(log, event, **facts):
            self.logged.append({"event": event, **facts})
            record(log, event, **facts)

        def waiting(backend, timeout):
            if self._is_running() and backend._events.empty():
                return self.sleep(timeout)
            assert not self._patience.passed, "the clock's moment to run never came"
            self.heard.append(event := next_event(backend, timeout))
            return event

        monkeypatch.setattr(EventLog, "record", noting)
        monkeypatch.setattr(Backend, "next_event", waiting)

    def __call__(self):
        return self._start + self.elapsed

    monotonic = __call__

    def sleep(self, seconds):
        self.elapsed += max(seconds, 1e-6)  # Any less could be lost in rounding.

    def runs_once(self, condition):
        """Stand still until `condition()` holds, and forget the events so far."""
        self._is_running, self._patience = condition, Deadline.after(_REAL_PATIENCE)
        self.logged.clear()

    def saw(self, event, learner):
        return any((e["event"], e.get("learner")) == (event, learner) for e in self.logged)

    def times_inline_workers(self):
        """Have commands and inline workers read this clock, which `Tiny`'s sleeps then move."""
        for module in (options, learner_worker):
            self._monkeypatch.setattr(module, "Deadline", partial(Deadline, clock=self))
        for module in (learner_worker, episode_worker, tiny_learners):
            self._monkeypatch.setattr(module, "time", self)
