"""The learners of a run: what becomes of each, written to the log and to the checkpoints."""

from collections.abc import Callable, Sequence

from ..backends.base import Backend
from ..core.devices import Device, Needs
from ..runs.events import EventLog
from ..worker.messages import Report
from .assignment import better, lightest
from .feed import Feed
from .learner_state import LearnerState, Phase

_MOST_RESTARTS = 2
_SECONDS_BETWEEN_STEPS = 1.0  # In the log, which would otherwise grow with every episode.


class Roster:
    def __init__(
        self,
        learners: Sequence[LearnerState],
        backend: Backend,
        feed: Feed,
        log: EventLog,
        elapsed: Callable[[], float],
    ) -> None:
        self.learners = learners
        self.changed = False
        """Whether there is something new to write to disk."""
        self._backend, self._feed, self._log, self._elapsed = backend, feed, log, elapsed
        self._devices: Sequence[Device] | None = None
        self._wanted: list[Needs] = []

    @property
    def active(self) -> list[LearnerState]:
        return [learner for learner in self.learners if learner.active]

    @property
    def scored(self) -> bool:
        return any(learner.best for learner in self.learners)

    @property
    def weight_bytes(self) -> int:
        return sum(len(t.best.member.weights) for t in self.learners if t.best)

    def take_report(self, learner: LearnerState, report: Report) -> None:
        now, log = self._elapsed(), self._log.record
        learner.answered, learner.heard_at = report.request, now
        learner.seconds += report.seconds
        learner.step, learner.check_seconds = report.step, report.check_seconds
        if not learner.unanswered:
            learner.has_credit, learner.idle_since = True, now
        where = {"learner": learner.name, "step": report.step}
        if report.step and now - learner.logged_at >= _SECONDS_BETWEEN_STEPS:
            learner.logged_at = now
            log("step", **where, loss=report.loss)
        if report.score is not None:
            learner.misses = 0 if report.checkpoint else learner.misses + 1
            log("score", **where, accuracy=report.score.accuracy, loss=report.score.loss)
        if report.checkpoint is not None:
            learner.best, self.changed = report.checkpoint, True
            self.log_best(learner)
        if report.snapshot is not None:
            learner.last, self.changed = report.snapshot, True
        learner.lacks_best = report.best_step != (learner.best.step if learner.best else None)
        if report.outcome is not None and not learner.lacks_best:
            self.finish(learner, report.outcome)

    def log_best(self, learner: LearnerState) -> None:
        if best := learner.best:
            facts = {"step": best.step, "accuracy": best.score.accuracy}
            self._log.record(
                "promotion", learner=learner.name, **facts, weights_sha256=best.member.sha256
            )

    def place(self) -> None:
        """Give a device to each learner without one, the largest share first."""
        devices = self._backend.devices
        if devices != self._devices:
            names = [device.name for device in devices]
            now = ", ".join(names) or "nothing, until a node joins"
            news = {} if self._devices is None else {"text": f"Now running on {now}."}
            self._log.record("devices", devices=names, **news)
            self._devices = devices
            for learner in self.learners:
                if learner.phase is Phase.WAITING:
                    learner.device = None
        if (wanted := [learner.spec.needs for learner in self.active]) != self._wanted:
            self._wanted = wanted
            self._backend.want(wanted)
        homeless = [learner for learner in self.active if learner.device is None]
        for learner in sorted(homeless, key=lambda learner: -learner.spec.share):
            learner.device = lightest(learner, self.active, devices)

    def restart(self, learner: LearnerState, cause: str) -> None:
        if learner.device in self._backend.devices:
            if learner.restarts == _MOST_RESTARTS:
                lost = f"worker was lost: {cause}"
                self.fail(learner, f"its {lost}", f"Its {lost}.")
                return
            learner.restarts += 1
        text = f"{learner.name} lost its worker ({cause}), and will restart."
        self._log.record("restart", learner=learner.name, cause=cause, text=text)
        self._unseat(learner, None)

    def move_if_better(self, learner: LearnerState) -> None:
        if device := better(learner, self.active, self._backend.devices):
            text = f"{learner.name} moves to {device.name}."
            self._log.record("move", learner=learner.name, device=device.name, text=text)
            self._backend.stop(learner.worker)
            self._unseat(learner, device)

    def _unseat(self, learner: LearnerState, device: Device | None) -> None:
        learner.lose_worker(self._elapsed())
        learner.phase, learner.device = Phase.WAITING, device

    def fail(self, learner: LearnerState, summary: str, details: str) -> None:
        device = learner.device
        host = device.host if device else ""
        if host and learner.phase is Phase.STARTING:
            learner.bad_hosts.add(host)
            if any(map(learner.can_use, self._backend.devices)):
                text = f"{learner.name} could not start on {host}, and goes elsewhere: {summary}"
                self._log.record("restart", learner=learner.name, cause=summary, text=text)
                self._backend.stop(learner.worker)
                learner.restarts = 0
                self._unseat(learner, None)
                return
        text = f"{learner.name} failed{host and f' on {host}'}: {summary}"
        self._log.record("failure", learner=learner.name, traceback=details, text=text)
        learner.failure = details
        self.finish(learner, f"failed: {summary}")
        if learner.best is None:
            self.call_up_standbys()

    def call_up_standbys(self) -> None:
        for learner in self.learners:
            if learner.phase is Phase.STANDBY:
                self._log.record("note", text=f"Running {learner.name}, which was on standby.")
                learner.phase = Phase.WAITING
                self._feed.subscribe(learner.name)

    def finish(self, learner: LearnerState, outcome: str) -> None:
        if learner.worker >= 0:
            self._backend.stop(learner.worker)
        learner.lose_worker(self._elapsed())
        self._log.record(
            "finish",
            learner=learner.name,
            outcome=outcome,
            standby=learner.phase is Phase.STANDBY,
            seconds=learner.seconds,
            waited=learner.waited,
            steps=learner.step,
            best_step=learner.best.step if learner.best else None,
        )
        learner.phase, learner.outcome, self.changed = Phase.FINISHED, outcome, True
        self._feed.unsubscribe(learner.name)
