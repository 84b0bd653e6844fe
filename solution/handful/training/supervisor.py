"""The state machine that owns credits, turns, deadlines and restarts while learners train."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backends.base import Backend, Died, Event, Failed, Ready, Reply
from ..config.hyperparameters import Plan
from ..core.arrays import Pixels
from ..core.choices import Mode
from ..core.deadline import Deadline
from ..core.devices import Device
from ..core.episodes import Source
from ..core.errors import TrainingError
from ..runs.budget import Budget
from ..runs.checkpoints import RunState
from ..runs.events import Journal
from ..runs.folder import RunFolder
from ..validation.episodes import Panel
from ..validation.images import Pool
from ..worker.messages import Grant, Report, Start, Train, Validate
from .failures import last_words, why_no_model
from .feed import Feed
from .learner_state import Phase, Trainee, enrol
from .monitoring import Watch
from .roster import Team
from .schedule import share_time
from .steering import Steering
from .turns import give_turns, let_finish

_WORKER = "handful.worker.learner_worker:LearnerWorker"
_TICK = 0.2
_TURN_SHARE = 0.1  # Of the budget: how far a learner may get ahead before it gives way.
_WORTH_STARTING = 2.5  # A learner needs this many times the start-up time that others took.
_LEFT_FOR_A_MOVE = 6.0  # As a multiple of the learner's start-up and check.


@dataclass(frozen=True)
class Training:
    panel: Panel
    trainees: Sequence[Trainee]
    new_domains: bool
    weight_bytes: int


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        modes: Sequence[Mode],
        seed: int,
        backend: Backend,
        budget: Budget,
        journal: Journal,
        folder: RunFolder | None,
    ) -> None:
        self._plan, self._seed, self._backend = plan, seed, backend
        self._budget, self._journal, self._folder = budget, journal, folder
        self._heads = {mode: plan.heads[mode] for mode in modes}
        self._clocked = plan.max_steps is None
        self._pool = Pool(plan.validation.images or budget.validation_images(backend.devices))
        self._panel_end = budget.panel_end()
        self._fixed: tuple[Panel, Pixels] | None = None
        self._ticked_at = -1.0

    def run(self, source: Source) -> Training:
        backend = self._backend
        self._watch = Watch(source.monitor, next(iter(self._heads)))
        self._train = Feed("training", source.train, backend.wake, lockstep=not self._clocked)
        self._valid = Feed("validation", source.valid, backend.wake)
        trainees = enrol(self._plan, self._seed)
        team = Team(trainees, backend, self._train, self._journal, lambda: self._budget.elapsed)
        self._team, self._steering = team, Steering(team, self._budget, self._journal)
        with self._train, self._valid:
            self._begin()
            while team.active and not backend.lost and not (end := self._training_end()).passed:
                self._gather_panel()
                team.place()
                self._dispatch()
                if event := backend.next_event(min(_TICK, end.left)):
                    self._on(event)
                self._keep_records()
        if backend.lost and team.scored:
            self._journal.record("note", text=f"{backend.lost}. The best so far will be saved.")
        for trainee in trainees:
            if trainee.phase is not Phase.FINISHED:
                team.finish(trainee, last_words(trainee, self._budget, self._journal, backend.lost))
        if self._fixed is None or not team.scored:
            had_validation = self._fixed is not None or self._pool.started
            raise TrainingError(why_no_model(trainees, self._budget, backend.lost, had_validation))
        return Training(self._fixed[0], trainees, source.new_domains, team.weight_bytes)

    def _begin(self) -> None:
        if state := self._folder and self._folder.restored:
            self._fixed = state.panel
            for trainee in self._team.trainees:
                standing = state.learners[trainee.name]
                trainee.take_up(standing)
                self._team.log_best(trainee)
                if standing.outcome is not None:
                    self._journal.record("note", text=f"{trainee.name}: {standing.outcome}")
                    self._team.finish(trainee, standing.outcome)
        if self._fixed is None:
            self._valid.subscribe("panel")
        for trainee in self._team.active:
            self._train.subscribe(trainee.name)

    def _training_end(self) -> Deadline:
        end = self._budget.training_end(self._team.weight_bytes)
        return min(end, self._steering.stop_by or end, key=lambda deadline: deadline.at)

    def _keep_records(self) -> None:
        team, folder, now = self._team, self._folder, self._budget.elapsed
        if now - self._ticked_at >= 1:  # It also tells a resumed run how much time was used.
            self._ticked_at = now
            self._journal.record("tick", seconds_left=round(self._budget.end.left, 1))
        if folder is None:
            return
        self._steering.follow(folder.control)
        if team.changed and team.scored:
            team.changed = False
            standings = {trainee.name: trainee.standing() for trainee in team.trainees}
            folder.writer.keep(RunState(self._fixed, standings))

    def _gather_panel(self) -> None:
        if self._fixed is not None:
            return
        if episode := self._valid.take("panel"):
            self._pool.add(episode)
            self._backend.wake()
        awaited = any(trainee.phase is Phase.STARTED for trainee in self._team.trainees)
        hurried = self._clocked and awaited and self._panel_end.passed and self._pool.usable
        if self._pool.complete or hurried:
            panel, images = self._pool.fix(self._plan.validation.episodes, self._seed)
            self._fixed = panel, self._watch.extend(images)
            self._valid.unsubscribe("panel")

    def _slots(self, device: Device) -> int:
        return device.slots if self._backend.concurrent else 1

    def _time_shares(self, group: Sequence[Trainee], slots: int) -> tuple[dict[str, float], float]:
        """Each one's further seconds, and the seconds until all should have finished."""
        now, left = self._budget.elapsed, self._budget.soft_end(self._team.weight_bytes).left
        return share_time({t.name: t.claim(now) for t in group}, slots, left), left

    def _dispatch(self) -> None:
        groups: dict[Device, list[Trainee]] = {}
        for trainee in self._team.active:
            if trainee.device is not None:
                groups.setdefault(trainee.device, []).append(trainee)
            elif self._budget.elapsed - trainee.heard_at > self._budget.slow_start:
                self._train.stop_waiting_for(trainee.name)
        for device, group in groups.items():
            self._dispatch_to(device, group)

    def _dispatch_to(self, device: Device, group: Sequence[Trainee]) -> None:
        slots = self._slots(device)
        # The thread count changes the last digits of a sum, so a step cap keeps it fixed.
        sharing = min(len(group), slots) if self._clocked else len(self._team.trainees)
        threads = device.threads(sharing)
        further, left = self._time_shares(group, slots)
        give_turns(
            group,
            further,
            slots,
            _TURN_SHARE * self._budget.total,
            lambda trainee: self._is_stuck(trainee, further[trainee.name]),
            self._train.holds_back,
        )
        let_finish(group, left)
        asking = (t for t in group if t.has_credit or t.phase is Phase.WAITING)
        for trainee in (trainee for trainee in asking if trainee.has_turn):
            used = trainee.used(self._budget.elapsed) - trainee.seconds_before_restart
            grant = Grant(
                request=trainee.sent + 1,
                allowance=used + further[trainee.name],
                seconds_left=left,
                time_limit=self._budget.total,
                threads=threads,
                learning_rate=trainee.learning_rate,
                stop=self._steering.stop_by is not None,
                resend=trainee.lacks_best,
            )
            self._serve(trainee, device, grant)

    def _is_stuck(self, trainee: Trainee, further: float) -> bool:
        """Whether it holds a slot that it should have given up."""
        silent = self._budget.elapsed - trainee.heard_at
        if trainee.phase is Phase.STARTING and silent > self._budget.slow_start:
            if not self._team.scored:
                self._team.call_up_standbys()
            self._train.stop_waiting_for(trainee.name)
            return True
        return trainee.unanswered > 0 and further == 0 and silent > 1.5 * trainee.check_seconds + 1

    def _serve(self, trainee: Trainee, device: Device, grant: Grant) -> None:
        """Send the next request, if there is one to send."""
        if trainee.phase is Phase.WAITING:
            trainee.worker = self._backend.start(_WORKER, device, grant.threads)
            trainee.phase = Phase.STARTING
            self._journal.record("worker", learner=trainee.name, device=device.name)
            how = self._plan, self._heads, trainee.seed, device.kind
            self._send(trainee, Start(trainee.spec, *how, trainee.best, trainee.last, grant))
        elif trainee.phase is Phase.STARTED and self._fixed is not None:
            trainee.phase = Phase.TRAINING
            self._send(trainee, Validate(*self._fixed, grant))
        elif trainee.phase is Phase.TRAINING:
            episode = self._train.take(trainee.name)
            starved = not trainee.unanswered and self._budget.elapsed - trainee.heard_at > _TICK
            if episode is not None or starved:
                self._send(trainee, Train(episode, grant))

    def _send(self, trainee: Trainee, request: object) -> None:
        now = self._budget.elapsed
        if not trainee.unanswered:
            trainee.heard_at = now
        if trainee.idle_since is not None:
            trainee.waited += now - trainee.idle_since
            if now - trainee.idle_since > _TICK / 2:
                self._journal.record("wait", learner=trainee.name, seconds=now - trainee.idle_since)
        trainee.has_credit, trainee.idle_since = False, None
        trainee.sent += 1
        self._backend.send(trainee.worker, request)

    def _on(self, event: Event) -> None:
        trainee = next((t for t in self._team.active if t.worker == event.worker), None)
        if isinstance(event, Reply):
            if trainee is None or event.message.request <= trainee.answered:
                self._journal.record("stale", worker=event.worker, request=event.message.request)
            else:
                self._on_report(trainee, event.message)
        elif trainee is None:  # From a worker that has been stopped or replaced.
            return
        elif isinstance(event, Ready):
            trainee.has_credit = True
        elif isinstance(event, Failed):
            self._team.fail(trainee, event.summary, event.details)
        elif isinstance(event, Died):
            self._team.restart(trainee, event.cause)

    def _on_report(self, trainee: Trainee, report: Report) -> None:
        began = trainee.heard_at
        self._team.take_report(trainee, report)
        if report.checkpoint is not None:
            self._watch.report(report.checkpoint)
        if trainee.phase is Phase.STARTING:
            trainee.phase = Phase.STARTED
            self._journal.record("started", learner=trainee.name, seconds=report.seconds)
            trainee.start_seconds = min(self._budget.elapsed - began, self._budget.slow_start)
            if self._clocked and trainee.device is not None:
                self._drop_latecomers(trainee.device, min(report.seconds, trainee.start_seconds))
        elif self._clocked and trainee.active and (report.snapshot or report.checkpoint):
            # It has just sent all that it has learnt, so a move costs only another start.
            cost = _LEFT_FOR_A_MOVE * (trainee.start_seconds + trainee.check_seconds)
            if self._steering.stop_by is None and self._training_end().left > cost:
                self._team.move_if_better(trainee)

    def _drop_latecomers(self, device: Device, start_up: float) -> None:
        """Leave out learners, last first, whose share would go mostly on starting."""
        slots = self._slots(device)
        for trainee in reversed(self._team.active):
            group = [other for other in self._team.active if other.device == device]
            if trainee.phase is Phase.WAITING and trainee in group and len(group) > slots:
                further, _ = self._time_shares(group, slots)
                if further[trainee.name] < _WORTH_STARTING * start_up:
                    self._team.finish(trainee, "did not fit in the budget")
