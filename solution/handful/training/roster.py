"""The learners of a run: what becomes of each, written to the log and to the checkpoints."""

from collections.abc import Callable, Sequence

from ..backends.base import Backend
from ..core.devices import Device, Needs
from ..runs.events import Journal
from ..worker.messages import Report
from .assignment import better, lightest
from .feed import Feed
from .learner_state import Phase, Trainee

_MOST_RESTARTS = 2
_SECONDS_BETWEEN_STEPS = 1.0  # In the log, which would otherwise grow with every episode.


class Team:
    def __init__(
        self,
        trainees: Sequence[Trainee],
        backend: Backend,
        feed: Feed,
        journal: Journal,
        elapsed: Callable[[], float],
    ) -> None:
        self.trainees = trainees
        self.changed = False
        """Whether there is something new to write to disk."""
        self._backend, self._feed, self._journal, self._elapsed = backend, feed, journal, elapsed
        self._devices: Sequence[Device] | None = None
        self._wanted: list[Needs] = []

    @property
    def active(self) -> list[Trainee]:
        return [trainee for trainee in self.trainees if trainee.active]

    @property
    def scored(self) -> bool:
        return any(trainee.best for trainee in self.trainees)

    @property
    def weight_bytes(self) -> int:
        return sum(len(t.best.member.weights) for t in self.trainees if t.best)

    def take_report(self, trainee: Trainee, report: Report) -> None:
        now, log = self._elapsed(), self._journal.record
        trainee.answered, trainee.heard_at = report.request, now
        trainee.seconds += report.seconds
        trainee.step, trainee.check_seconds = report.step, report.check_seconds
        if not trainee.unanswered:
            trainee.has_credit, trainee.idle_since = True, now
        where = {"learner": trainee.name, "step": report.step}
        if report.step and now - trainee.logged_at >= _SECONDS_BETWEEN_STEPS:
            trainee.logged_at = now
            log("step", **where, loss=report.loss)
        if report.grade is not None:
            trainee.misses = 0 if report.checkpoint else trainee.misses + 1
            log("score", **where, accuracy=report.grade.accuracy, loss=report.grade.loss)
        if report.checkpoint is not None:
            trainee.best, self.changed = report.checkpoint, True
            self.log_best(trainee)
        if report.snapshot is not None:
            trainee.last, self.changed = report.snapshot, True
        trainee.lacks_best = report.best_step != (trainee.best.step if trainee.best else None)
        if report.outcome is not None and not trainee.lacks_best:
            self.finish(trainee, report.outcome)

    def log_best(self, trainee: Trainee) -> None:
        if best := trainee.best:
            facts = {"step": best.step, "accuracy": best.grade.accuracy}
            self._journal.record(
                "promotion", learner=trainee.name, **facts, weights_sha256=best.member.sha256
            )

    def place(self) -> None:
        """Give a device to each learner without one, the largest share first."""
        devices = self._backend.devices
        if devices != self._devices:
            names = [device.name for device in devices]
            now = ", ".join(names) or "nothing, until a node joins"
            news = {} if self._devices is None else {"text": f"Now running on {now}."}
            self._journal.record("devices", devices=names, **news)
            self._devices = devices
            for trainee in self.trainees:
                if trainee.phase is Phase.WAITING:
                    trainee.device = None
        if (wanted := [trainee.spec.needs for trainee in self.active]) != self._wanted:
            self._wanted = wanted
            self._backend.want(wanted)
        homeless = [trainee for trainee in self.active if trainee.device is None]
        for trainee in sorted(homeless, key=lambda trainee: -trainee.spec.share):
            trainee.device = lightest(trainee, self.active, devices)

    def restart(self, trainee: Trainee, cause: str) -> None:
        if trainee.device in self._backend.devices:
            if trainee.restarts == _MOST_RESTARTS:
                lost = f"worker was lost: {cause}"
                self.fail(trainee, f"its {lost}", f"Its {lost}.")
                return
            trainee.restarts += 1
        text = f"{trainee.name} lost its worker ({cause}), and will restart."
        self._journal.record("restart", learner=trainee.name, cause=cause, text=text)
        self._unseat(trainee, None)

    def move_if_better(self, trainee: Trainee) -> None:
        if device := better(trainee, self.active, self._backend.devices):
            text = f"{trainee.name} moves to {device.name}."
            self._journal.record("move", learner=trainee.name, device=device.name, text=text)
            self._backend.stop(trainee.worker)
            self._unseat(trainee, device)

    def _unseat(self, trainee: Trainee, device: Device | None) -> None:
        trainee.lose_worker(self._elapsed())
        trainee.phase, trainee.device = Phase.WAITING, device

    def fail(self, trainee: Trainee, summary: str, details: str) -> None:
        device = trainee.device
        host = device.host if device else ""
        if host and trainee.phase is Phase.STARTING:
            trainee.bad_hosts.add(host)
            if any(map(trainee.can_use, self._backend.devices)):
                text = f"{trainee.name} could not start on {host}, and goes elsewhere: {summary}"
                self._journal.record("restart", learner=trainee.name, cause=summary, text=text)
                self._backend.stop(trainee.worker)
                trainee.restarts = 0
                self._unseat(trainee, None)
                return
        text = f"{trainee.name} failed{host and f' on {host}'}: {summary}"
        self._journal.record("failure", learner=trainee.name, traceback=details, text=text)
        trainee.failure = details
        self.finish(trainee, f"failed: {summary}")
        if trainee.best is None:
            self.call_up_standbys()

    def call_up_standbys(self) -> None:
        for trainee in self.trainees:
            if trainee.phase is Phase.STANDBY:
                self._journal.record("note", text=f"Running {trainee.name}, which was on standby.")
                trainee.phase = Phase.WAITING
                self._feed.subscribe(trainee.name)

    def finish(self, trainee: Trainee, outcome: str) -> None:
        if trainee.worker >= 0:
            self._backend.stop(trainee.worker)
        trainee.lose_worker(self._elapsed())
        self._journal.record(
            "finish",
            learner=trainee.name,
            outcome=outcome,
            standby=trainee.phase is Phase.STANDBY,
            seconds=trainee.seconds,
            waited=trainee.waited,
            steps=trainee.step,
            best_step=trainee.best.step if trainee.best else None,
        )
        trainee.phase, trainee.outcome, self.changed = Phase.FINISHED, outcome, True
        self._feed.unsubscribe(trainee.name)
