"""The worker that scores one learner untrained, trains it, and keeps its best checkpoint."""

import math
import sys
import time

import numpy as np
import safetensors.numpy

from ..core.arrays import Floats, Pixels, Tensors, pack_tensors
from ..core.deadline import Deadline
from ..core.episodes import Episode
from ..learners.base import Setup
from ..model.member import Member, build_learner, checked_features
from ..validation.scores import Score
from ..validation.validator import Validator
from .messages import Checkpoint, Instructions, Report, Snapshot, Start, Train, Validate
from .pace import Pace

_PROBE_IMAGES = 8
# The most of its time that a pass over the validation images may take. A frozen learner makes one;
# one that trains makes several, and gains more from steps than from pixels.
_FROZEN_PASS_SHARE = 0.5
_TRAINED_PASS_SHARE = 0.04
_SNAPSHOT_SHARE = 0.05  # Of the time limit: the most work that a lost worker takes with it.


class LearnerWorker:
    """A worker for one learner. It expects `Start`, then `Validate`, then any number of `Train`."""

    _validator: Validator
    _images: Pixels
    _snapshot_at = 0.0

    def handle(self, request: Start | Validate | Train) -> Report:
        began, instructions = time.monotonic(), request.instructions
        if isinstance(request, Start):
            self._build(request)
        self._apply(instructions, began)
        best, pace = self._best, self._pace
        score = snapshot = None
        if isinstance(request, Validate):
            score = self._begin(request)
        elif isinstance(request, Train) and self._outcome is None:
            score = self._advance(request.episode, instructions.stop)
        overdue = pace.used - self._snapshot_at > _SNAPSHOT_SHARE * instructions.time_limit
        if self._outcome is None and (score or (overdue and pace.unchecked_steps)):
            snapshot, self._snapshot_at = self._snapshot(), pace.used
        seconds = time.monotonic() - began
        pace.used += seconds
        return Report(
            request=instructions.request,
            seconds=seconds,
            step=pace.step,
            check_seconds=pace.check_seconds,
            loss=self._loss,
            best_step=self._best.step if self._best else None,
            score=score,
            checkpoint=self._best if self._best is not best or instructions.resend else None,
            snapshot=snapshot,
            outcome=self._outcome,
        )

    def _build(self, start: Start) -> None:
        """Build the learner afresh, or as another worker left it."""
        self._start, self._config = start, start.config
        self._best = start.best
        self._outcome: str | None = None
        self._loss: float | None = None
        self._pace = Pace(start.config.validation.checks, start.config.max_steps)
        self._threads = 1
        self._misses = 0
        self._features: Floats | None = None
        self._seconds_an_image = self._time_limit = 0.0
        if self._best is None:
            setup = Setup(start.seed, start.device)
            self._learner = build_learner(start.spec.kind, start.spec.settings, setup)
            return
        latest = start.last or self._best
        self._learner = self._best.member.rebuild(start.device, start.seed + latest.step)
        self._seconds_an_image = self._best.seconds_an_image
        self._pace.step, self._pace.progress = latest.step, latest.progress
        if start.last is not None:
            self._learner.load_snapshot(safetensors.numpy.load(start.last.learner))
            self._misses, self._pace.unchecked_steps = start.last.misses, start.last.unchecked_steps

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

    def _begin(self, request: Validate) -> Score | None:
        start = self._start
        self._images = request.images
        self._validator = Validator(request.validation, start.heads, start.spec.metric, start.seed)
        if self._best is None:
            self._shrink_to_fit()
            return self._check()
        if start.last is not None:
            kept = safetensors.numpy.load(start.last.worker)
            self._features = kept.get("panel")
            if "base" in kept:
                self._validator.remember(kept["base"], kept["classes"])
        embedding = self._seconds_an_image * len(self._images) * (self._features is None)
        self._pace.check_seconds = embedding / self._threads + 1
        return None

    def _advance(self, episode: Episode | None, stop: bool) -> Score | None:
        pace = self._pace
        outcome = "was stopped" if stop else pace.reason_to_stop()
        if outcome is None and episode is not None:
            outcome = self._train(episode) or pace.reason_to_stop()
        due = outcome is not None or pace.check_due()
        score = self._check() if due and pace.unchecked_steps else None
        if self._misses >= self._config.validation.patience:
            outcome = outcome or "stopped improving"
        self._outcome = outcome
        return score

    def _snapshot(self) -> Snapshot | None:
        pace, frozen = self._pace, self._learner.frozen
        if not (pace.step or frozen):
            return None  # The first checkpoint holds everything.
        kept: Tensors = {}
        if base := self._validator.remembered():
            kept["base"], kept["classes"] = base
        if frozen and self._features is not None:
            kept["panel"] = self._features
        states = pack_tensors(self._learner.snapshot()), pack_tensors(kept)
        return Snapshot(*states, pace.step, pace.progress, pace.unchecked_steps, self._misses)

    def _train(self, episode: Episode) -> str | None:
        began = time.monotonic()
        step = self._learner.train(episode, self._pace.progress)
        self._pace.record_step(time.monotonic() - began)
        finite = step.features is None or np.isfinite(step.features).all()
        if not finite or (step.loss is not None and not math.isfinite(step.loss)):
            self._roll_back()
            return None
        self._loss = None if step.loss is None else float(step.loss)
        if step.features is not None and step.class_ids is not None:
            self._validator.remember(step.features, step.class_ids)
        return "learnt all it could" if step.done else None

    def _roll_back(self) -> None:
        assert self._best is not None
        self._best.member.restore(self._learner)
        self._validator.forget()
        self._misses += 1

    def _shrink_to_fit(self) -> None:
        """Lower the resolution until embedding fits the budget and the latency limit."""
        affordable = self._config.latency_limit / self._threads
        if self._config.max_steps is None:
            share = _FROZEN_PASS_SHARE if self._learner.frozen else _TRAINED_PASS_SHARE
            seconds = share * self._pace.seconds_left()
            affordable = min(affordable, seconds / len(self._images))
        probe = self._images[:_PROBE_IMAGES]
        while affordable < math.inf:
            self._learner.embed(probe[:1])  # The first call at a size pays for set-up.
            began = time.monotonic()
            self._learner.embed(probe)
            if (time.monotonic() - began) / len(probe) <= affordable or not self._learner.shrink():
                return

    def _check(self) -> Score:
        """Validate, and make a checkpoint if the score is the best so far."""
        began, learner = time.monotonic(), self._learner
        if self._features is None or not learner.frozen:
            self._features = checked_features(learner.embed(self._images), len(self._images))
            self._seconds_an_image = (time.monotonic() - began) * self._threads / len(self._images)
        if learner.frozen:  # It never embeds the validation images again.
            began = time.monotonic()
        result = self._validator.validate(self._features)
        if self._best is not None and not result.score.beats(self._best.score):
            self._misses += 1
            self._pace.record_check(max(self._pace.check_seconds, time.monotonic() - began))
            return result.score
        self._misses = 0
        spec, weights = self._start.spec, pack_tensors(learner.state())
        member = Member(spec.kind, spec.settings, learner.blueprint(), weights, result.readout)
        _ = member.sha256  # Hashed here, where it holds up no other learner.
        self._best = Checkpoint(
            member,
            result.score,
            self._validator.logit_tables(result),
            result.features,
            self._pace.step,
            self._pace.progress,
            self._seconds_an_image,
            learner.frozen,
        )
        self._pace.record_check(time.monotonic() - began)
        return result.score
