"""The learners of a run, and the changes to their state."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from handful.core.devices import Device
from handful.core.errors import WeightsError
from handful.methods.encoders.hub import (
    download_remedy,
    local_folder,
    missing_weights,
    needs_download,
)
from handful.model.config.hyperparameters import Config
from .backends.base import Backend, DeviceRequest, Failed
from .feed import Feed
from .learner_state import LearnerState, Phase
from .runs.budget import Budget
from .runs.events import EventLog, known
from .schedule import best_device, better_device
from .worker.messages import Report

_MOST_RESTARTS = 2
_MOST_BAD_HOSTS = 4  # After so many, the fault is probably the learner's own.
_SECONDS_BETWEEN_STEPS = 1.0  # In the log, which would otherwise grow with every episode.


class Roster:
    """All the learners of a run. It places, restarts and finishes them, and logs each change."""

    def __init__(
        self,
        config: Config,
        seed: int,
        backend: Backend,
        feed: Feed,
        log: EventLog,
        budget: Budget,
        must_load: Collection[str],
    ) -> None:
        """The run ends if a learner named in `must_load` cannot get its pretrained weights."""
        seeds = np.random.SeedSequence(seed).generate_state(len(config.learners)).tolist()
        self.learners = [
            LearnerState(spec, own_seed, Phase.STANDBY if spec.waits else Phase.WAITING)
            for spec, own_seed in zip(config.learners, seeds, strict=True)
        ]
        self.changed = False
        """Whether there is something new to write to disk."""
        self._backend, self._feed, self._log, self._budget = backend, feed, log, budget
        self._must_load, self._latency_limit = must_load, config.latency_limit
        self._devices: Sequence[Device] | None = None
        self._wanted: list[DeviceRequest] = []

    @property
    def active(self) -> list[LearnerState]:
        return [learner for learner in self.learners if learner.active]

    @property
    def scored(self) -> bool:
        return any(learner.best for learner in self.learners)

    @property
    def weight_bytes(self) -> int:
        return sum(len(one.best.member.weights) for one in self.learners if one.best)

    def apply_report(self, learner: LearnerState, report: Report) -> None:
        now, log = self._budget.elapsed, self._log.record
        if learner.phase is Phase.STARTING:  # The worker cannot time its own imports.
            learner.spent["starting"] += now - learner.last_contact
        else:
            learner.spent["training"] += report.training_seconds
            learner.spent["validating"] += (
                report.seconds - report.training_seconds - report.saving_seconds
            )
            learner.spent["saving"] += report.saving_seconds
        learner.answered, learner.last_contact = report.request, now
        learner.seconds += report.seconds
        learner.step, learner.check_seconds = report.step, report.check_seconds
        if not learner.unanswered:
            learner.is_ready, learner.idle_since = True, now
        where = {"learner": learner.name, "step": report.step}
        if report.step and now - learner.logged_at >= _SECONDS_BETWEEN_STEPS:
            learner.logged_at = now
            log("step", **where, loss=report.loss)
        if report.score is not None:
            learner.misses = 0 if report.checkpoint else learner.misses + 1
            accuracy, loss = known(report.score.accuracy), known(report.score.loss)
            log("score", **where, accuracy=accuracy, loss=loss)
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
            facts = {"step": best.step, "accuracy": known(best.score.accuracy)}
            self._log.record(
                "promotion", learner=learner.name, **facts, weights_sha256=best.member.sha256
            )

    def place(self) -> None:
        """Give a device to each learner without one, the largest share first."""
        devices = self._backend.devices
        if devices != self._devices:
            names = [device.name for device in devices]
            now = ", ".join(names) or "nothing, until a node joins"
            change = {} if self._devices is None else {"text": f"Now running on {now}."}
            self._log.record("devices", devices=names, **change)
            self._devices = devices
            for learner in self.learners:
                if learner.phase is Phase.WAITING:
                    learner.device = None
        if (wanted := [learner.request for learner in self.active]) != self._wanted:
            self._wanted = wanted
            self._backend.want(wanted)
        unplaced = [learner for learner in self.active if learner.device is None]
        for learner in sorted(unplaced, key=lambda learner: -learner.spec.share):
            learner.device = best_device(learner, self.active, devices)
            overdue = self._budget.elapsed - learner.last_contact > self._budget.slow_start
            if learner.device is not None:
                learner.start_error = None
            elif learner.start_error and overdue:  # Other jobs hold the nodes that it could use.
                self.fail(learner, learner.start_error)

    def restart(self, learner: LearnerState, cause: str) -> None:
        """Queue a learner whose worker died for a new one, unless it has died too often."""
        if learner.device in self._backend.devices:
            if learner.restarts == _MOST_RESTARTS:
                lost = f"worker was lost: {cause}"
                self.fail(learner, Failed(learner.worker, f"its {lost}", f"Its {lost}."))
                return
            learner.restarts += 1
        text = f"{learner.name} lost its worker ({cause}), and will restart."
        self._log.record("restart", learner=learner.name, cause=cause, text=text)
        self._requeue(learner, None)

    def move_if_better(self, learner: LearnerState) -> None:
        if device := better_device(learner, self.active, self._backend.devices):
            text = f"{learner.name} moves to {device.name}."
            self._log.record("move", learner=learner.name, device=device.name, text=text)
            self._backend.stop(learner.worker)
            self._requeue(learner, device)

    def _requeue(self, learner: LearnerState, device: Device | None) -> None:
        learner.lose_worker(self._budget.elapsed)
        learner.phase, learner.device = Phase.WAITING, device

    def fail(self, learner: LearnerState, error: Failed) -> None:
        """Finish a learner that raised, unless it was starting and another host may suit it."""
        device, summary, details = learner.device, error.summary, error.details
        host = device.host if device else ""
        if host and learner.phase is Phase.STARTING:
            learner.bad_hosts |= {host}
            # Which devices are held at this instant is chance, so the rest count too.
            rest = self._backend.cluster_devices if len(learner.bad_hosts) < _MOST_BAD_HOSTS else ()
            if any(map(learner.request.met_by, [*self._backend.devices, *rest])):
                text = f"{learner.name} could not start on {host}, and goes elsewhere: {summary}"
                self._log.record("restart", learner=learner.name, cause=summary, text=text)
                self._backend.stop(learner.worker)
                self._requeue(learner, None)
                learner.restarts, learner.start_error = 0, error
                learner.last_contact = self._budget.elapsed
                return
        if error.lacks_weights and learner.name in self._must_load:
            raise WeightsError(
                f"{learner.name} cannot start on {host}. {summary}" if host else summary
            )
        text = f"{learner.name} failed{host and f' on {host}'}: {summary}"
        self._log.record("failure", learner=learner.name, traceback=details, text=text)
        learner.failure = details
        self.finish(learner, f"failed: {summary}")
        if learner.best is None and learner.spec.spare is None:
            self.start_standbys()

    def start_standbys(self) -> None:
        for learner in self.learners:
            if learner.phase is Phase.STANDBY and learner.spec.standby:
                self._call_in(learner, "which was on standby")

    def start_spares(self, seconds_left: float) -> None:
        """Once the frozen learners have finished, start the first spare one that has time.

        A student waits for all the others, and runs only if they are too slow together.
        """
        if any(learner.spec.frozen for learner in self.active):
            return
        waiting = (one for one in self.learners if one.phase is Phase.STANDBY)
        for learner in sorted(waiting, key=lambda one: one.spec.is_student):
            is_student = learner.spec.is_student
            left = seconds_left if is_student else seconds_left - self.kept_for_students
            if is_student and self.active:
                continue
            if is_student and self._keep_to_latency_limit:
                self.finish(learner, "was not needed")
            elif left >= (learner.spec.spare or math.inf):
                self._call_in(learner, f"since {left:.0f} s are to spare")
                return

    @property
    def kept_for_students(self) -> float:
        """The seconds by which the others must finish early."""
        seconds = 0.0 if self._keep_to_latency_limit else self._budget.for_students
        waiting = (one.spec for one in self.learners if one.phase is Phase.STANDBY)
        return seconds * any(
            own.is_student and (own.spare or math.inf) <= seconds for own in waiting
        )

    @property
    def _keep_to_latency_limit(self) -> bool:
        """Whether the learners are known to, together. A spare counts once it has been scored."""
        seconds = sum(one.best.seconds_an_image for one in self.learners if one.best)
        are_known = all(one.best for one in self.active if one.spec.spare is None)
        return are_known and seconds <= self._latency_limit

    def _call_in(self, learner: LearnerState, why: str) -> None:
        self._log.record("note", text=f"Running {learner.name}, {why}.")
        learner.phase, learner.last_contact = Phase.WAITING, self._budget.elapsed
        self._feed.subscribe(learner.name)

    def finish(self, learner: LearnerState, outcome: str) -> None:
        if learner.worker >= 0:
            self._backend.stop(learner.worker)
        learner.lose_worker(self._budget.elapsed)
        self._log.record(
            "finish",
            learner=learner.name,
            outcome=outcome,
            standby=learner.phase is Phase.STANDBY,
            seconds=learner.seconds,
            waited=learner.waited,
            spent=dict(learner.spent),
            steps=learner.step,
            best_step=learner.best.step if learner.best else None,
        )
        learner.phase, learner.outcome, self.changed = Phase.FINISHED, outcome, True
        self._feed.unsubscribe(learner.name)

    def check_downloads(self) -> None:
        """Once training has ended, raise if weights that the run needs have still not arrived."""
        waiting = (
            one.spec.pretrained
            for one in self.learners
            if one.name in self._must_load and one.phase is Phase.STARTING and not one.best
        )
        late = [name for name in dict.fromkeys(waiting) if name and needs_download(name)]
        if late and self._backend.is_local:
            cause = f"the download had not ended after {self._budget.elapsed:.0f} s"
            raise missing_weights(late, cause)

    def finish_the_rest(self) -> None:
        """Once training has ended, give each unfinished learner the reason as its outcome."""
        for learner in self.learners:
            silent = self._budget.elapsed - learner.last_contact
            if learner.phase is Phase.FINISHED:
                continue
            if learner.phase is Phase.STANDBY:
                outcome = "was not needed" if learner.spec.standby else "had no time to spare"
            elif self._backend.lost:
                outcome = "lost its cluster"
            elif learner.phase is Phase.STARTING and silent > self._budget.slow_start:
                outcome = f"did not start in {silent:.0f} s"
                encoder = learner.spec.pretrained
                is_cached = self._backend.is_local and not (encoder and needs_download(encoder))
                if encoder and not (is_cached or local_folder(encoder)):
                    outcome += f". Was a download stalled? {download_remedy([encoder])}"
                self._log.record("note", text=f"{learner.name} {outcome}")
            else:
                outcome = "ran out of time" if learner.device else "had no device to run on"
            self.finish(learner, outcome)

    def why_no_model(self, had_validation: bool) -> str:
        """The error message for a run in which no learner was scored."""
        if self._backend.lost:
            return f"{self._backend.lost}, before any learner was scored."
        lines = [f"{one.name}: {one.failure.strip() or one.outcome}" for one in self.learners]
        called = [one for one in self.learners if one.spec.spare is None or one.failure]
        if all(learner.failure or "unreadable" in learner.outcome for learner in called):
            return "\n".join(["Every learner failed.", *lines])
        if not had_validation:
            return f"The validation stream gave no episode in {self._budget.elapsed:.0f} s."
        problem = f"No learner was scored within {self._budget.total:.0f} s: raise the time limit."
        return "\n".join([problem, *lines])
