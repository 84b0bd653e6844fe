"""What every learner's worker does: build the learner, train it in time, and report."""

import math
import sys
import time
from abc import ABC, abstractmethod

import numpy as np
import safetensors.numpy

from handful.core.arrays import Pixels, Tensors, pack_tensors
from handful.core.deadline import Deadline
from handful.core.episodes import Episode
from handful.methods.heads.readout import Readout
from handful.methods.learners.base import Learner, Setup, Step
from handful.methods.validation.scores import Score
from handful.model.member import Member, build_learner
from .messages import Instructions, Report, Snapshot, Start, Train, Validate
from .pace import Pace

_GPU_PROBE_IMAGES = 64


class LearnerWorker(ABC):
    """A worker for one learner. It expects `Start`, then `Validate`, then any number of `Train`.

    A subclass decides how the learner is validated, and which checkpoint is its best.
    """

    snapshot_share = 0.05
    """Of the time limit: the most work that a lost worker takes with it."""
    _snapshot_at = 0.0

    def handle(self, request: Start | Validate | Train) -> Report:
        began, instructions = time.monotonic(), request.instructions
        if isinstance(request, Start):
            self._build(request)
        self._apply(instructions, began)
        best, pace = self._best, self._pace
        score = snapshot = None
        self._training_seconds = self._saving_seconds = 0.0
        if isinstance(request, Validate):
            score = self._begin(request)
        elif isinstance(request, Train) and self._outcome is None:
            score = self._advance(request.episode, instructions.stop)
        overdue = pace.used - self._snapshot_at > self.snapshot_share * instructions.time_limit
        if self._outcome is None and (score or (overdue and pace.unchecked_steps)):
            snapshot, self._snapshot_at = self._snapshot(), pace.used
        if instructions.takes_turns:
            self._free_gpu_memory()
        seconds = time.monotonic() - began
        pace.used += seconds
        return Report(
            request=instructions.request,
            seconds=seconds,
            training_seconds=self._training_seconds,
            saving_seconds=self._saving_seconds,
            step=pace.step,
            check_seconds=pace.check_seconds,
            loss=self._loss,
            best_step=self._best.step if self._best else None,
            score=score,
            checkpoint=self._best if self._best is not best or instructions.resend else None,
            snapshot=snapshot,
            outcome=self._outcome,
        )

    @abstractmethod
    def _begin(self, request: Validate) -> Score | None:
        """Make the first checkpoint, unless another worker has."""

    @abstractmethod
    def _advance(self, episode: Episode | None, stop: bool) -> Score | None:
        """Take a step, make a checkpoint if one is due, and set the outcome if it is the last."""

    @abstractmethod
    def _state_to_keep(self) -> Tensors | None:
        """The worker's part of a snapshot. None if the best checkpoint holds everything."""

    def _build(self, start: Start) -> None:
        """Build the learner afresh, or as another worker left it."""
        self._start, self._config = start, start.config
        self._best = start.best
        self._outcome: str | None = None
        self._loss: float | None = None
        self._pace = Pace(start.config.validation.checks, start.config.max_steps)
        self._threads = 1
        self._misses = 0
        self._seconds_an_image = self._time_limit = 0.0
        if self._best is None:
            self._learner = self._new_learner(start)
            return
        latest = start.last or self._best
        self._learner = self._best.member.rebuild(start.device, start.seed + latest.step)
        self._seconds_an_image = self._best.seconds_an_image
        self._pace.step, self._pace.progress = latest.step, latest.progress
        if start.last is not None:
            self._learner.load_snapshot(safetensors.numpy.load(start.last.learner))
            self._misses, self._pace.unchecked_steps = start.last.misses, start.last.unchecked_steps

    def _new_learner(self, start: Start) -> Learner:
        return build_learner(start.spec.kind, start.spec.settings, Setup(start.seed, start.device))

    def _apply(self, instructions: Instructions, received: float) -> None:
        pace, same_limit = self._pace, instructions.time_limit == self._time_limit
        # A request may have waited in the pipe, so the earliest deadline received is the truest.
        earlier = pace.deadline.at if same_limit else math.inf
        pace.deadline = Deadline(min(earlier, received + instructions.seconds_left))
        pace.allowance, self._time_limit = instructions.allowance, instructions.time_limit
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(instructions.threads)
            self._threads = instructions.threads if self._start.device == "cpu" else 1
        if instructions.learning_rate is not None:
            change = {"learning_rate": instructions.learning_rate}
            self._learner.settings = self._learner.settings.model_copy(update=change)

    def _free_gpu_memory(self) -> None:
        """Torch keeps what a step has used, and the next worker would halve its batch for good."""
        if (device := self._start.device) != "cpu" and (torch := sys.modules.get("torch")):
            getattr(torch, device).empty_cache()

    def _snapshot(self) -> Snapshot | None:
        if (kept := self._state_to_keep()) is None:
            return None
        pace, began = self._pace, time.monotonic()
        states = pack_tensors(self._learner.snapshot()), pack_tensors(kept)
        self._saving_seconds += time.monotonic() - began
        return Snapshot(*states, pace.step, pace.progress, pace.unchecked_steps, self._misses)

    def _train(self, episode: Episode) -> Step | None:
        """One step. If it is not finite, None, and the best checkpoint is restored."""
        began = time.monotonic()
        step = self._learner.train(episode, self._pace.progress)
        self._training_seconds = time.monotonic() - began
        self._pace.record_step(self._training_seconds)
        finite = step.features is None or np.isfinite(step.features).all()
        if not finite or (step.loss is not None and not math.isfinite(step.loss)):
            assert self._best is not None
            self._best.member.restore(self._learner)
            self._misses += 1
            return None
        self._loss = None if step.loss is None else float(step.loss)
        return step

    def _shrink_to_fit(self, probe: Pixels, images: float, seconds: float) -> None:
        """Lower the resolution until the `images` fit the `seconds`, and one the latency limit."""
        affordable = self._config.latency_limit / self._threads
        if self._config.max_steps is None:
            affordable = min(affordable, seconds / images)
        if self._start.device != "cpu":  # A few images would time only its latency.
            probe = np.resize(probe, (_GPU_PROBE_IMAGES, *probe.shape[1:]))
        while affordable < math.inf:
            self._learner.embed(probe)  # The first call with a shape pays for set-up.
            began = time.monotonic()
            self._learner.embed(probe)
            if (time.monotonic() - began) / len(probe) <= affordable or not self._learner.shrink():
                return

    def _member(self, readout: Readout) -> Member:
        spec, learner, began = self._start.spec, self._learner, time.monotonic()
        weights = pack_tensors(learner.state())
        member = Member(spec.kind, spec.settings, learner.blueprint(), weights, readout)
        _ = member.sha256  # Hashed here, where it holds up no other learner.
        self._saving_seconds += time.monotonic() - began
        return member
