"""The worker of `tune`: it trains a learner without some folds, and then embeds the images."""

import math
import time

import numpy as np

from handful.core.arrays import Floats, Tensors
from handful.core.episodes import Episode, image_key
from handful.methods.heads.readout import Readout, project
from handful.methods.learners.base import Learner
from handful.methods.validation.folds import FoldedTask, score_folds
from handful.methods.validation.scores import Score
from handful.model.member import checked_features
from .learner_worker import LearnerWorker
from .messages import Checkpoint, Start, Validate

_PROBE_IMAGES = 4
_IMAGES_A_CALL = {"cpu": 8, "cuda": 128, "mps": 32}
_SECONDS_A_STEP = 1.0  # Of embedding, between which other learners can have their turns.
_COMMIT_SECONDS = 1.0
_ENOUGH_SCORED = 100
_GROWTH = 3  # Of the embedded images, from one checkpoint to the next.
# The most of its time that embedding the required images may take.
_FROZEN_PASS_SHARE = 0.7
_TRAINED_PASS_SHARE = 0.25
_TRAINING_COST = 1500  # In images embedded: the least training that is worth a higher resolution.


class FoldWorker(LearnerWorker):
    """A worker that trains for as long as it may, and embeds images in the time that it has kept.

    It never stops early or chooses among checkpoints: the few held-out images could not tell them
    apart, and would no longer give an honest estimate. In a checkpoint, a `progress` of 1 marks
    final weights, and `frozen` that training has not changed them.
    """

    snapshot_share = 0.15
    _reason = "embedded all the images"

    def _new_learner(self, start: Start) -> Learner:
        if origin := start.role.origin:
            return origin.rebuild(start.device, start.seed)
        return super()._new_learner(start)

    def _begin(self, request: Validate) -> Score | None:
        assert isinstance(request.validation, FoldedTask)
        self._task, self._images = request.validation, request.images
        task, pace, (held_out, origin, _) = self._task, self._pace, self._start.role
        held = np.flatnonzero(np.isin(task.folds, held_out or ()))
        self._held_keys = {image_key(self._images[place]) for place in held}
        # A metric that was learnt on the origin's features would not suit fine-tuned ones.
        self._metric = origin.readout.metric if origin and held_out is None else None
        self._features: list[Floats] = []
        if best := self._best:
            if best.progress == 1:
                best.member.restore(self._learner)
                self._features, pace.step, pace.progress = [best.features], best.step, 1
            self._plan_embedding()
            return None
        if held_out is None:
            # These make the instant answer, so they give up no pixels for the others' training.
            pace.progress, cost, seconds = 1, task.required / _FROZEN_PASS_SHARE, pace.deadline.left
        else:
            cost = max(_TRAINING_COST, task.required / _TRAINED_PASS_SHARE)
            seconds = pace.seconds_left()
        self._shrink_to_fit(self._images[:_PROBE_IMAGES], cost, seconds)
        while self._embedded < len(task.classes):
            self._embed_more()
        score = self._commit()
        if held_out is not None:
            self._features = []
        self._plan_embedding()
        return score

    def _advance(self, episode: Episode | None, stop: bool) -> Score | None:
        score = None
        if self._pace.progress == 1:
            score = self._go_on_embedding(stop)
        elif reason := "was stopped" if stop else self._go_on_training(episode):
            self._reason, self._pace.progress = reason, 1
            self._snapshot_at = -math.inf  # The trained weights are worth saving at once.
        self._plan_embedding()
        return score

    def _state_to_keep(self) -> Tensors | None:
        assert self._best is not None
        return {} if self._pace.step and self._best.progress < 1 else None

    @property
    def _embedded(self) -> int:
        return sum(map(len, self._features))

    def _go_on_training(self, episode: Episode | None) -> str | None:
        """Train on the episode, less its held-out images. Returns any reason to end training."""
        if episode is not None and not self._pace.reason_to_stop():
            images = episode.images
            kept = np.array([image_key(image) not in self._held_keys for image in images])
            if kept.any():
                step = self._train(Episode.of_batch(images[kept], episode.image_classes[kept]))
                if step and step.done:
                    return "learnt all it could"
        if self._misses >= self._config.validation.patience:
            return "diverged"
        return self._pace.reason_to_stop()

    def _go_on_embedding(self, stop: bool) -> Score | None:
        pace, total, began = self._pace, len(self._images), time.monotonic()
        required = self._task.required
        while self._embedded < total and time.monotonic() < began + _SECONDS_A_STEP:
            self._embed_more()
        pace.step += 1
        count, step_seconds = self._embedded, time.monotonic() - began
        # Another learner's time is better spent on the required images than on anything else.
        left = pace.seconds_left() - step_seconds if count >= required else pace.deadline.left
        if count == total or (stop and count >= required):
            self._outcome = "was stopped" if stop else self._reason
        elif left < step_seconds + _COMMIT_SECONDS and count >= len(self._task.classes):
            self._outcome = "used its time"
        assert self._best is not None
        sent = len(self._best.features) if self._best.progress == 1 else 0
        due = sent < required <= count or 0 < _GROWTH * sent <= count
        return self._commit() if due or self._outcome else None

    def _embed_more(self) -> None:
        start = self._embedded
        images = self._images[start : start + _IMAGES_A_CALL[self._start.device]]
        began = time.monotonic()
        features = checked_features(self._learner.embed(images), len(images))
        self._seconds_an_image = (time.monotonic() - began) * self._threads / len(images)
        self._features.append(project(features, self._metric))

    def _plan_embedding(self) -> None:
        """Tell the pace, and so the supervisor, how long the embedding that is owed will take."""
        pace, each = self._pace, self._seconds_an_image / self._threads
        owed = each * max(0, self._task.required - self._embedded)
        if pace.progress < 1:
            owed = max(owed, min(each * len(self._images), _TRAINED_PASS_SHARE * pace.allowance))
        pace.check_seconds = owed + _COMMIT_SECONDS

    def _commit(self) -> Score:
        pace, best, held_out = self._pace, self._best, self._start.role.held_out
        if best and best.progress == 1:
            member, frozen = best.member, best.frozen
        else:
            member = self._member(Readout(self._metric, {}, {}))
            frozen = best is None or best.member.sha256 == member.sha256
        features = np.concatenate(self._features)
        score = score_folds(features, self._task, held_out)
        if pace.progress < 1 or len(features) < min(self._task.required, _ENOUGH_SCORED):
            score = Score(math.nan, math.nan, 1.0)  # It would say nothing of the finished learner.
        facts = pace.step, pace.progress, self._seconds_an_image, frozen
        self._best = Checkpoint(member, score, {}, features, *facts)
        return score
