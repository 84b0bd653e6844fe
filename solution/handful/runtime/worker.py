"""Trains one learner: scores it untrained, trains, validates, and keeps its best checkpoint."""

import math
import sys
import time

import numpy as np

from ..arrays import Floats, Pixels
from ..ensemble.examiner import Examiner
from ..ensemble.scores import Grade
from ..episodes import Episode
from ..learners.base import Setup
from ..member import Member, build_learner, checked_features, pack_tensors
from .deadline import Deadline
from .messages import Checkpoint, Grant, Report, Start, Train, Validate
from .pace import Pace

_PROBE_IMAGES = 8
# The most of its time that one pass over the panel may take. A frozen learner makes one pass;
# one that trains makes at least two.
_FROZEN_PASS_SHARE = 0.5
_TRAINED_PASS_SHARE = 0.12


class LearnerWorker:
    """Expects `Start`, then `Validate`, then any number of `Train`."""

    def __init__(self) -> None:
        self._deadline = Deadline(math.inf)
        self._session: _Session | None = None

    def handle(self, request: Start | Validate | Train) -> Report:
        began = time.monotonic()
        # A request may have waited in the pipe, so the earliest deadline heard is the truest.
        self._deadline = Deadline(min(self._deadline.at, began + request.grant.seconds_left))
        if isinstance(request, Start):
            self._session = _Session(request)
        session = self._session
        assert session is not None
        session.accept(request.grant, self._deadline)
        best = session.best
        grade = None
        if isinstance(request, Validate):
            grade = session.begin(request)
        elif isinstance(request, Train) and session.outcome is None:
            grade = session.advance(request.episode)
        seconds = time.monotonic() - began
        pace = session.pace
        pace.used += seconds
        promoted = session.best if session.best is not best else None
        return Report(seconds, pace.step, pace.check_seconds, grade, promoted, session.outcome)


class _Session:
    """One learner's training, from its construction or its last checkpoint."""

    _examiner: Examiner
    _images: Pixels

    def __init__(self, start: Start) -> None:
        self._start = start
        self.best = start.resume
        self.outcome: str | None = None
        self.pace = Pace(start.validation.checks, start.max_steps)
        self._deadline = Deadline(math.inf)
        self._threads = 1
        self._misses = 0
        self._features: Floats | None = None
        self._seconds_an_image = 0.0
        if self.best is None:
            setup = Setup(start.seed, start.device)
            self._learner = build_learner(start.spec.kind, start.spec.settings, setup)
        else:
            self._learner = self.best.member.revive(start.device, start.seed + self.best.step)
            self.pace.step, self.pace.progress = self.best.step, self.best.progress

    def accept(self, grant: Grant, deadline: Deadline) -> None:
        self.pace.allowance, self._deadline = grant.allowance, deadline
        if grant.threads is not None and (torch := sys.modules.get("torch")):
            torch.set_num_threads(grant.threads)
            self._threads = grant.threads if self._start.device == "cpu" else 1

    def begin(self, request: Validate) -> Grade | None:
        start = self._start
        self._images = request.images
        self._examiner = Examiner(request.panel, start.heads, start.spec.metric, start.seed)
        if self.best is not None:
            self.pace.check_seconds = self.best.seconds_an_image * len(self._images) + 1
            return None
        if start.max_steps is None:
            self._shrink_to_fit()
        return self._check()

    def advance(self, episode: Episode | None) -> Grade | None:
        pace = self.pace
        ending = pace.ending(self._deadline.left)
        if ending is None and episode is not None:
            ending = self._train(episode) or pace.ending(self._deadline.left)
        due = ending is not None or pace.check_due(self._deadline.left)
        grade = self._check() if due and pace.unchecked_steps else None
        if self._misses >= self._start.validation.patience:
            ending = ending or "stopped improving"
        self.outcome = ending
        return grade

    def _train(self, episode: Episode) -> str | None:
        began = time.monotonic()
        step = self._learner.train(episode, self.pace.progress)
        self.pace.record_step(time.monotonic() - began, self._deadline.left)
        finite = step.features is None or np.isfinite(step.features).all()
        if not finite or (step.loss is not None and not math.isfinite(step.loss)):
            self._roll_back()
        elif step.features is not None and step.class_ids is not None:
            self._examiner.remember(step.features, step.class_ids)
        return "learnt all it could" if step.done else None

    def _roll_back(self) -> None:
        assert self.best is not None
        self.best.member.restore(self._learner)
        self._examiner.forget()
        self._misses += 1

    def _shrink_to_fit(self) -> None:
        share = _FROZEN_PASS_SHARE if self._learner.frozen else _TRAINED_PASS_SHARE
        affordable = share * self.pace.seconds_left(self._deadline.left) / len(self._images)
        probe = self._images[:_PROBE_IMAGES]
        while True:
            self._learner.embed(probe[:1])  # The first call at a size pays for set-up.
            began = time.monotonic()
            self._learner.embed(probe)
            if (time.monotonic() - began) / len(probe) <= affordable or not self._learner.shrink():
                return

    def _check(self) -> Grade:
        began = time.monotonic()
        if self._features is None or not self._learner.frozen:
            self._features = checked_features(self._learner, self._images)
            self._seconds_an_image = (time.monotonic() - began) * self._threads / len(self._images)
        if self._learner.frozen:  # It never embeds the panel again.
            began = time.monotonic()
        verdict = self._examiner.examine(self._features)
        if self.best is not None and not verdict.grade.beats(self.best.grade):
            self._misses += 1
            self.pace.record_check(max(self.pace.check_seconds, time.monotonic() - began))
            return verdict.grade
        self._misses = 0
        spec, learner = self._start.spec, self._learner
        weights = pack_tensors(learner.state())
        self.best = Checkpoint(
            Member(spec.kind, spec.settings, learner.blueprint(), weights, verdict.readout),
            verdict.grade,
            self._examiner.score_tables(verdict),
            verdict.features,
            self.pace.step,
            self.pace.progress,
            self._seconds_an_image,
        )
        self.pace.record_check(time.monotonic() - began)
        return verdict.grade
