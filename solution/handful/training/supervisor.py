"""The main loop of training, whatever its job."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from handful.core.choices import Mode
from handful.core.deadline import Deadline
from handful.core.devices import Device
from handful.core.errors import TrainingError
from handful.methods.validation.images import ValidationImages
from handful.model.config.hyperparameters import Config
from .backends.base import Backend, Died, Event, Failed, Ready, Reply
from .feed import Feed
from .job import Job
from .learner_state import LearnerState, Phase
from .monitoring import MonitorReporter
from .roster import Roster
from .runs.budget import Budget
from .runs.checkpoints import RunState
from .runs.events import EventLog
from .runs.folder import RunFolder
from .schedule import give_turns, share_time
from .steering import Steering
from .worker.messages import Instructions, Report, Role, Start, Train, Validate, Validation

_READER = "supervisor"  # Of the validation feed.
_TICK = 0.2
_TURN_SHARE = 0.1  # Of the budget: how far a learner may get ahead before it gives way.
_WORTH_STARTING = 2.5  # A learner needs this many times the start-up time that others took.
_LEFT_FOR_A_MOVE = 6.0  # As a multiple of the learner's start-up and check.


@dataclass(frozen=True)
class TrainingResult:
    """The trained learners and what they were scored on, from which the model is made."""

    validation: Validation
    learners: Sequence[LearnerState]
    new_domains: bool
    weight_bytes: int
    concurrent: bool


class Supervisor:
    """The event loop that feeds each learner's worker until all finish or the time runs out."""

    def __init__(
        self,
        config: Config,
        modes: Sequence[Mode],
        seed: int,
        backend: Backend,
        budget: Budget,
        log: EventLog,
        folder: RunFolder | None,
    ) -> None:
        self._config, self._seed, self._backend = config, seed, backend
        self._budget, self._log, self._folder = budget, log, folder
        self._heads = {mode: config.heads[mode] for mode in modes}
        self._by_clock = config.max_steps is None
        size = config.validation.images or budget.validation_images(backend.devices)
        self._images = ValidationImages(size)
        self._gathering_end = budget.gathering_end()
        self._ticked_at = -1.0

    def run(self, job: Job, must_load: Collection[str]) -> TrainingResult:
        """`must_load` names the learners without whose pretrained weights there is no result."""
        self._job, self._validation = job, job.validation
        backend, source = self._backend, job.source
        self._monitor = MonitorReporter(source.monitor, next(iter(self._heads)))
        self._train = Feed("training", source.train, backend.wake, lockstep=not self._by_clock)
        self._valid = Feed("validation", source.valid, backend.wake)
        roster = Roster(
            self._config, self._seed, backend, self._train, self._log, self._budget, must_load
        )
        self._roster, self._steering = roster, Steering(roster, self._budget, self._log)
        for learner in roster.learners:
            learner.goes_first = learner.name in job.first
        with self._train, self._valid:
            self._restore_and_subscribe()
            while roster.active and not backend.lost and not (end := self._training_end()).passed:
                self._gather_validation()
                roster.place()
                self._dispatch()
                if event := backend.next_event(min(_TICK, end.left)):
                    self._on_event(event)
                self._keep_records()
                self._use_spare_time()
        if backend.lost and roster.scored:
            self._log.record("note", text=f"{backend.lost}. The best so far will be saved.")
        roster.check_downloads()
        roster.finish_the_rest()
        if self._validation is None or not roster.scored:
            had_validation = self._validation is not None or self._images.started
            raise TrainingError(roster.why_no_model(had_validation))
        facts = source.new_domains, roster.weight_bytes, backend.concurrent
        return TrainingResult(self._validation[0], roster.learners, *facts)

    def _restore_and_subscribe(self) -> None:
        if state := self._folder and self._folder.restored:
            self._validation = state.validation
            for learner in self._roster.learners:
                saved = state.learners[learner.name]
                learner.restore(saved)
                self._roster.log_best(learner)
                if saved.outcome is not None:
                    self._log.record("note", text=f"{learner.name}: {saved.outcome}")
                    self._roster.finish(learner, saved.outcome)
        if self._validation is None:
            self._valid.subscribe(_READER)
        for learner in self._roster.active:
            self._train.subscribe(learner.name)

    def _training_end(self) -> Deadline:
        end = self._budget.training_end(self._roster.weight_bytes)
        return min(end, self._steering.stop_by or end, key=lambda deadline: deadline.at)

    def _use_spare_time(self) -> None:
        """Not under a step cap, where the clock must not decide who runs."""
        if self._by_clock and self._roster.scored and self._steering.stop_by is None:
            self._roster.start_spares(self._budget.soft_end(self._roster.weight_bytes).left)

    def _keep_records(self) -> None:
        roster, folder, now = self._roster, self._folder, self._budget.elapsed
        if now - self._ticked_at >= 1:  # It also tells a resumed run how much time was used.
            self._ticked_at = now
            self._log.record("tick", seconds_left=round(self._budget.end.left, 1))
        if folder is None:
            return
        self._steering.poll(folder.control)
        if roster.changed and roster.scored:
            roster.changed = False
            saved = {learner.name: learner.save() for learner in roster.learners}
            folder.writer.submit(RunState(self._validation, saved))

    def _gather_validation(self) -> None:
        if self._validation is not None:
            return
        if episode := self._valid.take(_READER):
            self._images.add(episode)
            self._backend.wake()
        awaited = any(learner.phase is Phase.STARTED for learner in self._roster.learners)
        hurried = self._by_clock and awaited and self._gathering_end.passed and self._images.usable
        if self._images.complete or hurried:
            validation, images = self._images.fix(self._config.validation.episodes, self._seed)
            self._validation = validation, self._monitor.extend(images)
            self._valid.unsubscribe(_READER)

    def _slots(self, device: Device) -> int:
        return device.slots if self._backend.concurrent else 1

    def _time_shares(
        self, group: Sequence[LearnerState], slots: int
    ) -> tuple[dict[str, float], float]:
        """Each learner's further seconds, and the seconds until all should have finished."""
        now, left = self._budget.elapsed, self._budget.soft_end(self._roster.weight_bytes).left
        left = max(0.0, left - self._roster.kept_for_students)
        weights = {learner.name: learner.weight for learner in group}
        used = {learner.name: learner.used(now) for learner in group}
        return share_time(weights, used, slots, left), left

    def _dispatch(self) -> None:
        groups: dict[Device, list[LearnerState]] = {}
        for learner in self._roster.active:
            if learner.device is not None:
                groups.setdefault(learner.device, []).append(learner)
            elif self._budget.elapsed - learner.last_contact > self._budget.slow_start:
                self._train.stop_waiting_for(learner.name)
        for device, group in groups.items():
            self._dispatch_to(device, group)

    def _dispatch_to(self, device: Device, group: Sequence[LearnerState]) -> None:
        slots = self._slots(device)
        # The thread count changes the last digits of a sum, so a step cap keeps it fixed.
        sharing = min(len(group), slots) if self._by_clock else len(self._roster.learners)
        threads = device.threads(sharing)
        further, left = self._time_shares(group, slots)
        moving = [one for one in group if not self._is_stuck(one, further[one.name])]
        head_start = _TURN_SHARE * self._budget.total
        give_turns(group, moving, further, slots, left, head_start, self._train.holds_back)
        for learner in group:
            if not (learner.has_turn and (learner.is_ready or learner.phase is Phase.WAITING)):
                continue
            used = learner.used(self._budget.elapsed) - learner.seconds_before_restart
            instructions = Instructions(
                request=learner.sent + 1,
                allowance=used + further[learner.name],
                seconds_left=left,
                time_limit=self._budget.total,
                threads=threads,
                learning_rate=learner.learning_rate,
                stop=self._steering.stop_by is not None,
                resend=learner.lacks_best,
                takes_turns=len(group) > slots,
            )
            self._send_next(learner, device, instructions)

    def _is_stuck(self, learner: LearnerState, further: float) -> bool:
        """Whether it holds a slot that it should have given up. A slow start calls in standbys."""
        silent = self._budget.elapsed - learner.last_contact
        if learner.phase is Phase.STARTING and silent > self._budget.slow_start:
            if not self._roster.scored:
                self._roster.start_standbys()
            self._train.stop_waiting_for(learner.name)
            return True
        return learner.unanswered > 0 and further == 0 and silent > 1.5 * learner.check_seconds + 1

    def _send_next(self, learner: LearnerState, device: Device, instructions: Instructions) -> None:
        """Send the next request, if there is one to send."""
        if learner.phase is Phase.WAITING:
            learner.worker = self._backend.start(self._job.worker, device, instructions.threads)
            learner.phase = Phase.STARTING
            self._log.record("worker", learner=learner.name, device=device.name)
            how = learner.spec, self._config, self._heads, learner.seed, device.kind
            saved = learner.best, learner.last
            self._send(learner, Start(*how, *saved, instructions, self._role_of(learner)))
        elif learner.phase is Phase.STARTED and self._validation is not None:
            learner.phase = Phase.TRAINING
            self._send(learner, Validate(*self._validation, instructions))
        elif learner.phase is Phase.TRAINING:
            episode = self._train.take(learner.name)
            starved = not learner.unanswered and self._budget.elapsed - learner.last_contact > _TICK
            if episode is not None or starved:
                self._send(learner, Train(episode, instructions))

    def _role_of(self, learner: LearnerState) -> Role:
        others = (one for one in self._roster.learners if not one.spec.is_student)
        teachers = {one.name: one.best.member for one in others if one.best}
        usual = Role(teachers=teachers) if learner.spec.is_student else Role()
        return self._job.roles.get(learner.name, usual)

    def _send(self, learner: LearnerState, request: object) -> None:
        now = self._budget.elapsed
        if not learner.unanswered:
            learner.last_contact = now
        if learner.idle_since is not None:
            learner.waited += now - learner.idle_since
            if now - learner.idle_since > _TICK / 2:
                self._log.record("wait", learner=learner.name, seconds=now - learner.idle_since)
        learner.is_ready, learner.idle_since = False, None
        learner.sent += 1
        self._backend.send(learner.worker, request)

    def _on_event(self, event: Event) -> None:
        learner = next((one for one in self._roster.active if one.worker == event.worker), None)
        if isinstance(event, Reply):
            if learner is None or event.message.request <= learner.answered:
                self._log.record("stale", worker=event.worker, request=event.message.request)
            else:
                self._on_report(learner, event.message)
        elif learner is None:  # From a worker that has been stopped or replaced.
            return
        elif isinstance(event, Ready):
            learner.is_ready = True
        elif isinstance(event, Failed):
            self._roster.fail(learner, event)
        elif isinstance(event, Died):
            self._roster.restart(learner, event.cause)

    def _on_report(self, learner: LearnerState, report: Report) -> None:
        began = learner.last_contact
        self._roster.apply_report(learner, report)
        if report.checkpoint is not None:
            self._monitor.report(report.checkpoint)
        if learner.phase is Phase.STARTING:
            learner.phase = Phase.STARTED
            self._log.record("started", learner=learner.name, seconds=report.seconds)
            learner.start_seconds = min(self._budget.elapsed - began, self._budget.slow_start)
            if self._by_clock and learner.device is not None:
                self._drop_unstarted(learner.device, min(report.seconds, learner.start_seconds))
        elif self._by_clock and learner.active and (report.snapshot or report.checkpoint):
            # It has just sent all that it has learnt, so a move costs only another start.
            cost = _LEFT_FOR_A_MOVE * (learner.start_seconds + learner.check_seconds)
            if self._steering.stop_by is None and self._training_end().left > cost:
                self._roster.move_if_better(learner)

    def _drop_unstarted(self, device: Device, start_up: float) -> None:
        """Leave out learners, last first, whose share would go mostly on starting."""
        slots = self._slots(device)
        for learner in reversed(self._roster.active):
            group = [other for other in self._roster.active if other.device == device]
            if learner.phase is Phase.WAITING and learner in group and len(group) > slots:
                further, _ = self._time_shares(group, slots)
                if further[learner.name] < _WORTH_STARTING * start_up:
                    self._roster.finish(learner, "did not fit in the budget")
