"""The state machine that owns credits, turns, deadlines and restarts while learners train."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Mode, Pixels
from ..ensemble.panel import Panel
from ..ensemble.pool import Pool
from ..episodes import Source
from ..errors import TrainingError
from ..plan import Plan
from .backend import Backend, Died, Event, Failed, Ready
from .budget import Budget
from .feed import Feed
from .messages import Grant, Report, Start, Train, Validate
from .placement import Hardware
from .progress import Progress
from .schedule import share_time
from .trainee import Phase, Trainee
from .watch import Watch

_WORKER = "handful.runtime.worker:LearnerWorker"
_TICK = 0.2
_MOST_RESTARTS = 2
_TURN_SHARE = 0.1  # Of the budget: how far a learner may get ahead before it gives way.
_SLOW_START = 25.0  # Seconds after which a start is taken to be waiting on a download.
_WORTH_STARTING = 2.5  # A learner needs this many times the start-up time that others took.


@dataclass(frozen=True)
class Training:
    panel: Panel
    trainees: Sequence[Trainee]


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        modes: Sequence[Mode],
        seed: int,
        backend: Backend,
        hardware: Hardware,
        budget: Budget,
        progress: Progress,
    ) -> None:
        self._plan, self._seed, self._backend = plan, seed, backend
        self._hardware, self._budget, self._progress = hardware, budget, progress
        self._heads = {mode: plan.heads[mode] for mode in modes}
        self._clocked = plan.max_steps is None
        # Slots are per device: a GPU serves one worker at a time, the CPU one for each core.
        self._slots = hardware.cores if backend.concurrent and not hardware.gpus else 1
        self._trainees = _place(plan, seed, hardware.gpus if backend.concurrent else ())
        self._pool = Pool(plan.validation.images or budget.validation_images(hardware))
        self._panel_end = budget.panel_end()
        self._fixed: tuple[Panel, Pixels] | None = None

    def run(self, source: Source) -> Training:
        wake = self._backend.wake
        self._watch = Watch(source.monitor, next(iter(self._heads)))
        self._train = Feed("training", source.train, wake, lockstep=not self._clocked)
        self._valid = Feed("validation", source.valid, wake)
        with self._train, self._valid:
            self._valid.subscribe("panel")
            for trainee in self._active():
                self._train.subscribe(trainee.name)
            while self._active() and not (end := self._budget.training_end(self._bytes())).passed:
                self._gather_panel()
                self._dispatch()
                if event := self._backend.next_event(min(_TICK, end.left)):
                    self._on(event)
                shown = (t.status() for t in self._trainees if t.phase is not Phase.STANDBY)
                self._progress.update(self._budget.end.left, shown)
        for trainee in self._active():
            self._finish(trainee, "ran out of time")
        if self._fixed is None or not any(trainee.best for trainee in self._trainees):
            raise TrainingError(self._explain_failure())
        return Training(self._fixed[0], self._trainees)

    def _active(self) -> list[Trainee]:
        return [trainee for trainee in self._trainees if trainee.active]

    def _bytes(self) -> int:
        return sum(len(t.best.member.weights) for t in self._trainees if t.best)

    def _gather_panel(self) -> None:
        if self._fixed is not None:
            return
        if episode := self._valid.take("panel"):
            self._pool.add(episode)
            self._backend.wake()
        awaited = any(trainee.phase is Phase.STARTED for trainee in self._trainees)
        hurried = self._clocked and awaited and self._panel_end.passed and self._pool.usable
        if self._pool.complete or hurried:
            panel, images = self._pool.fix(self._plan.validation.episodes, self._seed)
            self._fixed = panel, self._watch.extend(images)
            self._valid.unsubscribe("panel")

    def _time_shares(self, group: Sequence[Trainee]) -> tuple[dict[str, float], float]:
        """Each one's further seconds, and the seconds until all should have finished."""
        now, left = self._budget.elapsed, self._budget.soft_end(self._bytes()).left
        return share_time({t.name: t.claim(now) for t in group}, self._slots, left), left

    def _dispatch(self) -> None:
        for gpu in dict.fromkeys(trainee.gpu for trainee in self._active()):
            group = [trainee for trainee in self._active() if trainee.gpu == gpu]
            further, left = self._time_shares(group)
            self._give_turns(group, further, left)
            for trainee in group:
                if trainee.has_turn:
                    used = trainee.used(self._budget.elapsed) - trainee.seconds_before_restart
                    self._serve(trainee, Grant(used + further[trainee.name], left, self._threads()))

    def _give_turns(self, group: Sequence[Trainee], further: dict[str, float], left: float) -> None:
        """Those with the most time still owed go first, which lets all finish by the deadline."""
        stuck = [t for t in group if self._is_stuck(t, further[t.name])]
        able = [t for t in group if t not in stuck and not self._train.holds_back(t.name)]
        head_start = _TURN_SHARE * self._budget.total
        able.sort(key=lambda t: -(further[t.name] + head_start * t.has_turn))
        wanted = able[: self._slots]
        for trainee in group:
            trainee.has_turn &= trainee in wanted
        free = self._slots - sum(t.has_turn or t.unanswered > 0 for t in group if t not in stuck)
        for trainee in wanted:
            if not trainee.has_turn and (trainee.unanswered or free > 0):
                free -= not trainee.unanswered
                trainee.has_turn = True
        for trainee in group:  # Sharing a slot is better than losing unvalidated training.
            trainee.has_turn |= (
                trainee.phase is Phase.TRAINING and left < 1.5 * trainee.check_seconds
            )

    def _is_stuck(self, trainee: Trainee, further: float) -> bool:
        """Whether it holds a slot that it should have given up."""
        silent = self._budget.elapsed - trainee.heard_at
        if trainee.phase is Phase.STARTING and silent > _SLOW_START:
            if not any(other.best for other in self._trainees):
                self._call_up_standbys()
            return True
        return trainee.unanswered > 0 and further == 0 and silent > 1.5 * trainee.check_seconds + 1

    def _threads(self) -> int | None:
        if not self._backend.concurrent:
            return None
        # The thread count changes the last digits of a sum, so a step cap keeps it fixed.
        return self._hardware.threads(len(self._active() if self._clocked else self._trainees))

    def _serve(self, trainee: Trainee, grant: Grant) -> None:
        """Send the next request, if the worker has asked for one and there is one to send."""
        plan = self._plan
        if trainee.phase is Phase.WAITING:
            trainee.worker = self._backend.start(_WORKER, grant.threads or 1, trainee.gpu)
            trainee.phase = Phase.STARTING
            how = self._heads, plan.validation, plan.max_steps, trainee.seed, self._hardware.device
            self._send(trainee, Start(trainee.spec, *how, trainee.best, grant))
        elif trainee.has_credit and trainee.phase is Phase.STARTED and self._fixed is not None:
            trainee.phase = Phase.TRAINING
            self._send(trainee, Validate(*self._fixed, grant))
        elif trainee.has_credit and trainee.phase is Phase.TRAINING:
            episode = self._train.take(trainee.name)
            starved = not trainee.unanswered and self._budget.elapsed - trainee.heard_at > _TICK
            if episode is not None or starved:
                self._send(trainee, Train(episode, grant))

    def _send(self, trainee: Trainee, request: object) -> None:
        if not trainee.unanswered:
            trainee.heard_at = self._budget.elapsed
        trainee.has_credit = False
        trainee.unanswered += 1
        self._backend.send(trainee.worker, request)

    def _on(self, event: Event) -> None:
        trainee = next((t for t in self._active() if t.worker == event.worker), None)
        if trainee is None:  # From a worker that has been stopped or replaced.
            return
        if isinstance(event, Ready):
            trainee.has_credit = True
        elif isinstance(event, Failed):
            self._fail(trainee, event.summary, event.details)
        elif isinstance(event, Died):
            self._on_death(trainee, event.cause)
        else:
            self._on_report(trainee, event.message)

    def _on_report(self, trainee: Trainee, report: Report) -> None:
        trainee.unanswered -= 1
        trainee.heard_at = self._budget.elapsed
        trainee.seconds += report.seconds
        trainee.step, trainee.check_seconds = report.step, report.check_seconds
        if report.checkpoint is not None:
            trainee.best = report.checkpoint
            self._watch.report(report.checkpoint)
        if report.grade is not None:
            trainee.misses = 0 if report.checkpoint else trainee.misses + 1
            point = {"second": trainee.heard_at, "step": report.step}
            trainee.curve.append(point | {"accuracy": report.grade.accuracy})
        if report.outcome is not None:
            self._finish(trainee, report.outcome)
        elif trainee.phase is Phase.STARTING:
            trainee.phase = Phase.STARTED
            if self._clocked:
                self._drop_latecomers(trainee.gpu, min(report.seconds, _SLOW_START))

    def _drop_latecomers(self, gpu: str | None, start_up: float) -> None:
        """Leave out learners, last first, whose share would go mostly on starting."""
        for trainee in reversed(self._active()):
            group = [other for other in self._active() if other.gpu == gpu]
            if trainee.phase is Phase.WAITING and trainee in group and len(group) > self._slots:
                further, _ = self._time_shares(group)
                if further[trainee.name] < _WORTH_STARTING * start_up:
                    self._finish(trainee, "did not fit in the budget")

    def _on_death(self, trainee: Trainee, cause: str) -> None:
        if trainee.restarts == _MOST_RESTARTS:
            self._fail(trainee, f"its worker was lost: {cause}", f"Its worker was lost: {cause}.")
            return
        self._progress.note(f"{trainee.name} lost its worker ({cause}), and will restart.")
        trainee.seconds = trainee.seconds_before_restart = trainee.used(self._budget.elapsed)
        trainee.restarts += 1
        trainee.phase, trainee.worker, trainee.unanswered = Phase.WAITING, -1, 0
        trainee.has_credit = False

    def _fail(self, trainee: Trainee, summary: str, details: str) -> None:
        self._progress.note(f"{trainee.name} failed: {summary}")
        trainee.failure = details
        self._finish(trainee, f"failed: {summary}")
        if trainee.best is None:
            self._call_up_standbys()

    def _call_up_standbys(self) -> None:
        for trainee in self._trainees:
            if trainee.phase is Phase.STANDBY:
                self._progress.note(f"Running {trainee.name}, which was on standby.")
                trainee.phase = Phase.WAITING
                self._train.subscribe(trainee.name)

    def _finish(self, trainee: Trainee, outcome: str) -> None:
        if trainee.phase is not Phase.WAITING:
            self._backend.stop(trainee.worker)
        trainee.seconds = trainee.used(self._budget.elapsed)
        trainee.phase, trainee.outcome, trainee.unanswered = Phase.FINISHED, outcome, 0
        self._train.unsubscribe(trainee.name)

    def _explain_failure(self) -> str:
        lines = [f"{t.name}: {t.failure.strip() or t.outcome}" for t in self._trainees]
        if all(trainee.failure for trainee in self._trainees):
            return "\n".join(["Every learner failed.", *lines])
        if not self._pool.started:
            return f"The validation stream gave no episode in {self._budget.elapsed:.0f} s."
        problem = f"No learner was scored within {self._budget.total:.0f} s: raise the time limit."
        return "\n".join([problem, *lines])


def _place(plan: Plan, seed: int, gpus: Sequence[str]) -> list[Trainee]:
    """Give each learner its own seed, and the GPU with the least work so far."""
    load = dict.fromkeys(gpus, 0.0)
    trainees = []
    seeds = np.random.SeedSequence(seed).generate_state(len(plan.learners)).tolist()
    for spec, own_seed in zip(plan.learners, seeds, strict=True):
        gpu = min(load, key=load.__getitem__, default=None)
        if gpu is not None and not spec.standby:
            load[gpu] += spec.share
        trainees.append(
            Trainee(spec, own_seed, gpu, Phase.STANDBY if spec.standby else Phase.WAITING)
        )
    return trainees
