"""The worker of `fit`: it validates a learner on episodes, and keeps its best checkpoint."""

import time
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, cast

import safetensors.numpy

from handful.core.arrays import Floats, Tensors
from handful.core.episodes import Episode
from handful.methods.learners.base import Learner
from handful.methods.learners.registry import is_built_in
from handful.methods.validation.episodes import ValidationEpisodes
from handful.methods.validation.scores import Score
from handful.methods.validation.validator import Validator
from handful.model.member import checked_features
from handful.model.model import MetaModel
from .learner_worker import LearnerWorker
from .messages import Checkpoint, Start, Validate
from .metric_pass import METRIC_IMAGES, MetricPass, with_last_steps

if TYPE_CHECKING:  # It imports torch.
    from handful.methods.learners.network import NetworkLearner

_PROBE_IMAGES = 8
_TRUST_IN_PROBE = 0.85
_METRIC_SECONDS = 4.0  # The search for a metric, which the first check has no features for.
# The most of its time that a pass over the validation images may take. A frozen learner makes one;
# one that trains makes several, and gains more from steps than from pixels.
_FROZEN_PASS_SHARE = 0.5
_TRAINED_PASS_SHARE = 0.04
_SMALL_STEPS_PASS_SHARE = 0.25  # Where steps have a resolution of their own, and so lose nothing.
_METRIC_SHARE = 0.4  # The most of its time that a metric pass may take.


class EpisodeWorker(LearnerWorker):
    """A worker that scores its learner untrained and then at intervals, and stops it early."""

    _features: Floats | None = None
    _commit_seconds = 1.0
    _metric_pass: MetricPass | None = None
    """If time has been set aside for one."""

    def _build(self, start: Start) -> None:
        super()._build(start)
        if teachers := start.role.teachers:
            from handful.methods.learners.student import StudentLearner  # It imports torch.

            assert isinstance(self._learner, StudentLearner)
            self._learner.learn_from(partial(MetaModel(teachers, {}, {}).features, remember=False))

    def _new_learner(self, start: Start) -> Learner:
        """A student starts from a teacher that has fine-tuned the same network, if one has."""
        learner = super()._new_learner(start)
        for member in start.role.teachers.values():
            same = member.settings.get("encoder") == start.spec.settings["encoder"]
            if same and is_built_in(member.kind) and member.settings["trainable_stages"]:
                with suppress(ValueError):  # It may lack the last stages.
                    member.restore(learner)
        return learner

    def _begin(self, request: Validate) -> Score | None:
        start, self._images = self._start, request.images
        assert isinstance(request.validation, ValidationEpisodes)
        self._validator = Validator(request.validation, start.heads, start.spec.metric, start.seed)
        if self._best is None:
            cost = len(self._images) / self._pass_share
            self._shrink_to_fit(self._images[:_PROBE_IMAGES], cost, self._pace.seconds_left())
            score = self._check()
            if self._config.max_steps is None and not self._learner.frozen:
                self._time_a_later_check()
                self._plan_metric()
            return score
        if start.last is not None:
            kept = safetensors.numpy.load(start.last.worker)
            self._features = kept.get("panel")
            if "base" in kept:
                self._validator.remember(kept["base"], kept["classes"])
        embedding = self._seconds_an_image * len(self._images) * (self._features is None)
        self._pace.check_seconds = embedding / self._threads + 1
        return None

    def _time_a_later_check(self) -> None:
        """A learner that has kept some of its work is quicker from now on."""
        images, began = self._images, time.monotonic()
        probe = images[:: max(1, len(images) // _PROBE_IMAGES)]
        self._learner.embed_validation(probe)
        later = (time.monotonic() - began) / len(probe)
        saved = len(images) * (self._seconds_an_image / self._threads - later)
        self._pace.check_seconds -= max(0.0, min(_TRUST_IN_PROBE * saved, saved - _METRIC_SECONDS))

    def _plan_metric(self) -> None:
        spec, pace = self._start.spec, self._pace
        if spec.metric is None or not is_built_in(spec.kind):
            return
        learner = cast("NetworkLearner", self._learner)
        seconds = METRIC_IMAGES * self._seconds_an_image / self._threads
        if learner.trains_on_fewer_pixels and seconds <= _METRIC_SHARE * pace.seconds_left():
            self._metric_pass, pace.metric_seconds = MetricPass(learner.gather_features), seconds

    def _go_on_with(self, metric_pass: MetricPass) -> bool:
        """One more batch. False at the end, when the metric gets what has been gathered."""
        began, self._pace.metric_seconds = time.monotonic(), 0.0
        metric_pass.advance()
        self._training_seconds = time.monotonic() - began
        self._pace.record_step(self._training_seconds)
        if not (metric_pass.is_done or self._pace.reason_to_stop()):
            return True
        if gathered := metric_pass.gathered():
            both = with_last_steps(gathered, self._validator.remembered())
            self._validator.forget()
            self._validator.remember(*both)
        return False

    @property
    def _pass_share(self) -> float:
        if self._learner.frozen:
            return _FROZEN_PASS_SHARE
        spec, on_cpu = self._start.spec, self._start.device == "cpu"
        has_own = on_cpu and is_built_in(spec.kind) and spec.settings["training_resolution"]
        return _SMALL_STEPS_PASS_SHARE if has_own else _TRAINED_PASS_SHARE

    def _advance(self, episode: Episode | None, stop: bool) -> Score | None:
        pace, metric_pass = self._pace, self._metric_pass
        outcome = "was stopped" if stop else pace.reason_to_stop()
        if metric_pass and not stop and (outcome or metric_pass.has_begun):
            if self._go_on_with(metric_pass):
                return None
            outcome = "used its time"
        if self._start.spec.metric is None and is_built_in(self._start.spec.kind):
            outcome = "had nothing to learn" if self._learner.frozen else outcome
        if outcome is None and episode is not None:
            step = self._train(episode)
            if step is None:
                self._validator.forget()
            elif step.features is not None and step.class_ids is not None:
                self._validator.remember(step.features, step.class_ids)
            outcome = "learnt all it could" if step and step.done else pace.reason_to_stop()
            outcome = None if metric_pass else outcome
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
            embedded = learner.embed_validation(self._images)
            self._features = checked_features(embedded, len(self._images))
            if self._best is None:  # Later passes may reuse work, which new images cannot.
                self._seconds_an_image = self._threads * (time.monotonic() - began) / len(embedded)
        if learner.frozen:  # It never embeds the validation images again.
            began = time.monotonic()
        result = self._validator.validate(self._features)
        if self._best is not None and not result.score.beats(self._best.score):
            self._misses += 1
            self._pace.record_check(time.monotonic() - began + self._commit_seconds)
            return result.score
        self._misses, scored = 0, time.monotonic()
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
        self._commit_seconds = time.monotonic() - scored
        self._pace.record_check(time.monotonic() - began)
        return result.score
