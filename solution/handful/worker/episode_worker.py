"""The worker of `fit`: it validates a learner on episodes, and keeps its best checkpoint."""

import time

import safetensors.numpy

from ..core.arrays import Floats, Tensors
from ..core.episodes import Episode
from ..validation.episodes import ValidationEpisodes
from ..validation.scores import Score
from ..validation.validator import Validator
from .learner_worker import LearnerWorker
from .messages import Checkpoint, Validate

_PROBE_IMAGES = 8
# The most of its time that a pass over the validation images may take. A frozen learner makes one;
# one that trains makes several, and gains more from steps than from pixels.
_FROZEN_PASS_SHARE = 0.5
_TRAINED_PASS_SHARE = 0.04


class EpisodeWorker(LearnerWorker):
    """A worker that scores its learner untrained and then at intervals, and stops it early."""

    _features: Floats | None = None

    def _begin(self, request: Validate) -> Score | None:
        start, self._images = self._start, request.images
        assert isinstance(request.validation, ValidationEpisodes)
        self._validator = Validator(request.validation, start.heads, start.spec.metric, start.seed)
        if self._best is None:
            share = _FROZEN_PASS_SHARE if self._learner.frozen else _TRAINED_PASS_SHARE
            self._shrink_to_fit(self._images[:_PROBE_IMAGES], len(self._images) / share)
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
            step = self._train(episode)
            if step is None:
                self._validator.forget()
            elif step.features is not None and step.class_ids is not None:
                self._validator.remember(step.features, step.class_ids)
            outcome = "learnt all it could" if step and step.done else pace.reason_to_stop()
        due = outcome is not None or pace.check_due()
        score = self._check() if due and pace.unchecked_steps else None
        if self._misses >= self._config.validation.patience:
            outcome = outcome or "stopped improving"
        self._outcome = outcome
        return score

    def _state_to_keep(self) -> Tensors | None:
        frozen = self._learner.frozen
        if not (self._pace.step or frozen):
            return None
        kept: Tensors = {}
        if base := self._validator.remembered():
            kept["base"], kept["classes"] = base
        if frozen and self._features is not None:
            kept["panel"] = self._features
        return kept

    def _check(self) -> Score:
        """Validate, and make a checkpoint if the score is the best so far."""
        began, learner = time.monotonic(), self._learner
        if self._features is None or not learner.frozen:
            self._features = self._embed(self._images)
        if learner.frozen:  # It never embeds the validation images again.
            began = time.monotonic()
        result = self._validator.validate(self._features)
        if self._best is not None and not result.score.beats(self._best.score):
            self._misses += 1
            self._pace.record_check(max(self._pace.check_seconds, time.monotonic() - began))
            return result.score
        self._misses = 0
        self._best = Checkpoint(
            self._member(result.readout),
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
