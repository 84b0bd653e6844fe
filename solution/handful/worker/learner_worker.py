"""Trains one learner: scores it untrained, trains, validates, and keeps its best checkpoint."""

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
from .messages import Checkpoint, Grant, Report, Snapshot, Start, Train, Validate
from .pace import Pace

_PROBE_IMAGES = 8
# The most of its time that one pass over the panel may take. A frozen learner makes one pass;
# one that trains makes several, and gains more from steps than from pixels.
_FROZEN_PASS_SHARE = 0.5
_TRAINED_PASS_SHARE = 0.04
_SNAPSHOT_SHARE = 0.05  # Of the time limit: the most work that a lost worker takes with it.


class LearnerWorker:
    """Expects `Start`, then `Validate`, then any number of `Train`."""

    def __init__(self) -> None:
        self._deadline = Deadline(math.inf)
        self._time_limit = 0.0
        self._session: _Session | None = None
        self._snapshot_at = 0.0

    def handle(self, request: Start | Validate | Train) -> Report:
        began, grant = time.monotonic(), request.grant
        # A request may have waited in the pipe, so the earliest deadline heard is the truest.
        earlier = self._deadline.at if grant.time_limit == self._time_limit else math.inf
        self._deadline = Deadline(min(earlier, began + grant.seconds_left))
        self._time_limit = grant.time_limit
        if isinstance(request, Start):
            self._session = _Session(request)
        session = self._session
        assert session is not None
        session.accept(grant, self._deadline)
        best, pace = session.best, session.pace
        score = snapshot = None
        if isinstance(request, Validate):
            score = session.begin(request)
        elif isinstance(request, Train) and session.outcome is None:
            score = session.advance(request.episode, grant.stop)
        overdue = pace.used - self._snapshot_at > _SNAPSHOT_SHARE * grant.time_limit
        if session.outcome is None and (score or (overdue and pace.unchecked_steps)):
            snapshot, self._snapshot_at = session.snapshot(), pace.used
        seconds = time.monotonic() - began
        pace.used += seconds
        return Report(
            request=grant.request,
            seconds=seconds,
            step=pace.step,
            check_seconds=pace.check_seconds,
            loss=session.loss,
            best_step=session.best.step if session.best else None,
            score=score,
            checkpoint=session.best if session.best is not best or grant.resend else None,
            snapshot=snapshot,
            outcome=session.outcome,
        )


class _Session:
    """One learner's training, from its construction or from where another worker left it."""

    _validator: Validator
    _images: Pixels

    def __init__(self, start: Start) -> None:
        self._start, self._config = start, start.config
        self.best = start.best
        self.outcome: str | None = None
        self.loss: float | None = None
        self.pace = Pace(start.config.validation.checks, start.config.max_steps)
        self._deadline = Deadline(math.inf)
        self._threads = 1
        self._misses = 0
        self._features: Floats | None = None
        self._seconds_an_image = 0.0
        if self.best is None:
            setup = Setup(start.seed, start.device)
            self._learner = build_learner(start.spec.kind, start.spec.settings, setup)
            return
        latest = start.last or self.best
        self._learner = self.best.member.rebuild(start.device, start.seed + latest.step)
        self._seconds_an_image = self.best.seconds_an_image
        self.pace.step, self.pace.progress = latest.step, latest.progress
        if start.last is not None:
            self._learner.load_snapshot(safetensors.numpy.load(start.last.learner))
            self._misses, self.pace.unchecked_steps = start.last.misses, start.last.unchecked_steps

    def accept(self, grant: Grant, deadline: Deadline) -> None:
        self.pace.allowance, self._deadline = grant.allowance, deadline
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(grant.threads)
            self._threads = grant.threads if self._start.device == "cpu" else 1
        if grant.learning_rate is not None:
            change = {"learning_rate": grant.learning_rate}
            self._learner.settings = self._learner.settings.model_copy(update=change)

    def begin(self, request: Validate) -> Score | None:
        start = self._start
        self._images = request.images
        self._validator = Validator(request.validation, start.heads, start.spec.metric, start.seed)
        if self.best is None:
            self._shrink_to_fit()
            return self._check()
        if start.last is not None:
            kept = safetensors.numpy.load(start.last.worker)
            self._features = kept.get("panel")
            if "base" in kept:
                self._validator.remember(kept["base"], kept["classes"])
        embedding = self._seconds_an_image * len(self._images) * (self._features is None)
        self.pace.check_seconds = embedding / self._threads + 1
        return None

    def advance(self, episode: Episode | None, stop: bool) -> Score | None:
        pace = self.pace
        ending = "was stopped" if stop else pace.ending(self._deadline.left)
        if ending is None and episode is not None:
            ending = self._train(episode) or pace.ending(self._deadline.left)
        due = ending is not None or pace.check_due(self._deadline.left)
        score = self._check() if due and pace.unchecked_steps else None
        if self._misses >= self._config.validation.patience:
            ending = ending or "stopped improving"
        self.outcome = ending
        return score

    def snapshot(self) -> Snapshot | None:
        pace, frozen = self.pace, self._learner.frozen
        if not (pace.step or frozen):
            return None  # The first checkpoint says it all.
        kept: Tensors = {}
        if base := self._validator.remembered():
            kept["base"], kept["classes"] = base
        if frozen and self._features is not None:
            kept["panel"] = self._features
        states = pack_tensors(self._learner.snapshot()), pack_tensors(kept)
        return Snapshot(*states, pace.step, pace.progress, pace.unchecked_steps, self._misses)

    def _train(self, episode: Episode) -> str | None:
        began = time.monotonic()
        step = self._learner.train(episode, self.pace.progress)
        self.pace.record_step(time.monotonic() - began, self._deadline.left)
        finite = step.features is None or np.isfinite(step.features).all()
        if not finite or (step.loss is not None and not math.isfinite(step.loss)):
            self._roll_back()
            return None
        self.loss = None if step.loss is None else float(step.loss)
        if step.features is not None and step.class_ids is not None:
            self._validator.remember(step.features, step.class_ids)
        return "learnt all it could" if step.done else None

    def _roll_back(self) -> None:
        assert self.best is not None
        self.best.member.restore(self._learner)
        self._validator.forget()
        self._misses += 1

    def _shrink_to_fit(self) -> None:
        affordable = self._config.latency_limit / self._threads
        if self._config.max_steps is None:
            share = _FROZEN_PASS_SHARE if self._learner.frozen else _TRAINED_PASS_SHARE
            seconds = share * self.pace.seconds_left(self._deadline.left)
            affordable = min(affordable, seconds / len(self._images))
        probe = self._images[:_PROBE_IMAGES]
        while affordable < math.inf:
            self._learner.embed(probe[:1])  # The first call at a size pays for set-up.
            began = time.monotonic()
            self._learner.embed(probe)
            if (time.monotonic() - began) / len(probe) <= affordable or not self._learner.shrink():
                return

    def _check(self) -> Score:
        began, learner = time.monotonic(), self._learner
        if self._features is None or not learner.frozen:
            self._features = checked_features(learner.embed(self._images), len(self._images))
            self._seconds_an_image = (time.monotonic() - began) * self._threads / len(self._images)
        if learner.frozen:  # It never embeds the panel again.
            began = time.monotonic()
        verdict = self._validator.validate(self._features)
        if self.best is not None and not verdict.score.beats(self.best.score):
            self._misses += 1
            self.pace.record_check(max(self.pace.check_seconds, time.monotonic() - began))
            return verdict.score
        self._misses = 0
        spec = self._start.spec
        weights = pack_tensors(learner.state())
        member = Member(spec.kind, spec.settings, learner.blueprint(), weights, verdict.readout)
        _ = member.sha256  # Hashed here, where it holds up no other learner.
        self.best = Checkpoint(
            member,
            verdict.score,
            self._validator.logit_tables(verdict),
            verdict.features,
            self.pace.step,
            self.pace.progress,
            self._seconds_an_image,
            learner.frozen,
        )
        self.pace.record_check(time.monotonic() - began)
        return verdict.score
