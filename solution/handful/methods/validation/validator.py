"""Scores one learner's features on the validation episodes."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from handful.core.arrays import Floats, Integers, gram_of, unit_rows
from handful.core.choices import Mode
from handful.core.errors import HandfulError
from handful.core.settings import S, Space
from handful.methods.heads import kind_of
from handful.methods.heads.base import Head
from handful.methods.heads.readout import Metric, MetricSettings, Readout, fit_metrics, project
from .episodes import ROLES, EpisodeBatch, ValidationEpisodes
from .scores import LogitTable, Score, score, to_table
from .search import search

_REMEMBERED_FEATURES = 2000


@dataclass(frozen=True)
class ValidationResult:
    """A learner's score, and the readout that reached it."""

    score: Score
    """On the early-stopping episodes, in the main mode."""
    readout: Readout
    features: Floats
    """Of the validation images, after a metric that has not learnt from them."""


class Validator:
    """Searches a learner's metric and heads, and scores them. `heads` has the main mode first."""

    def __init__(
        self,
        validation: ValidationEpisodes,
        heads: Mapping[Mode, Space[Head]],
        metric: Space[MetricSettings] | None,
        seed: int,
    ) -> None:
        self._episodes, self._heads, self._metric, self._seed = validation, heads, metric, seed
        self._base: deque[tuple[Floats, int]] = deque(maxlen=_REMEMBERED_FEATURES)
        self._best_points: dict[str, list[Floats]] = {}

    def remember(self, features: Floats, class_ids: Integers) -> None:
        """Features of base images, from which the metric is learnt."""
        self._base.extend(zip(unit_rows(features), class_ids.tolist(), strict=True))

    def remembered(self) -> tuple[Floats, Integers] | None:
        if not self._base:
            return None
        rows, class_ids = zip(*self._base, strict=True)
        return np.stack(rows), np.array(class_ids)

    def forget(self) -> None:
        self._base.clear()

    def validate(self, features: Floats) -> ValidationResult:
        metric, final_metric = self._choose_metric(features)
        projected = project(features, metric)
        gram = gram_of(projected)
        heads = {mode: self._choose_head(gram, mode) for mode in self._heads}
        scores = {mode: self._score(gram, head, mode) for mode, head in heads.items()}
        scales = {mode: found.scale for mode, found in scores.items()}
        readout = Readout(final_metric, heads, scales)
        return ValidationResult(next(iter(scores.values())), readout, projected)

    def logit_tables(self, result: ValidationResult) -> dict[Mode, LogitTable]:
        """Log-probabilities on the stacking and selection episodes."""
        gram, readout = gram_of(result.features), result.readout
        tables: dict[Mode, LogitTable] = {}
        for mode in self._heads:
            batches = [b for role in ROLES[1:] for b in self._episodes.batches[role, mode]]
            logits = _logits(readout.heads[mode], batches, gram, mode)
            tables[mode] = to_table(batches, [readout.log_probabilities(x, mode) for x in logits])
        return tables

    def _score(self, gram: Floats, head: Head, mode: Mode) -> Score:
        batches = self._episodes.batches["stop", mode]
        return score(batches, _logits(head, batches, gram, mode))

    def _choose_metric(self, features: Floats) -> tuple[Metric | None, Metric | None]:
        """The best metric to validate with, and the one to ship, which knows the valid classes too.

        They are None where the features do better as they are.
        """
        space = self._metric
        if space is None or not (base := self.remembered()) or not (metrics := fit_metrics(*base)):
            return None, None
        mode, heads = next(iter(self._heads.items()))
        head = heads.at(np.full(len(heads.ranges), 0.5))

        def loss(metric: Metric | None) -> float:
            return self._score(gram_of(project(features, metric)), head, mode).loss

        best = self._search("metric", space, lambda settings: loss(metrics(settings)))
        if (metric := min((None, metrics(best)), key=loss)) is None:
            return None, None
        (rows, class_ids), classes = base, self._episodes.classes
        rows = np.concatenate([rows, unit_rows(features[: len(classes)])])
        of_all = fit_metrics(rows, np.concatenate([class_ids, class_ids.max() + 1 + classes]))
        return metric, of_all(best) if of_all else metric

    def _choose_head(self, gram: Floats, mode: Mode) -> Head:
        return self._search(mode, self._heads[mode], lambda h: self._score(gram, h, mode).loss)

    def _search(self, key: str, space: Space[S], loss: Callable[[S], float]) -> S:
        """The best settings, starting from those that were best at the last check."""
        starts = self._best_points.get(key, ())
        point = search(lambda point: loss(space.at(point)), len(space.ranges), self._seed, starts)
        self._best_points[key] = [point]
        return space.at(point)


def _logits(head: Head, batches: Sequence[EpisodeBatch], gram: Floats, mode: Mode) -> list[Floats]:
    tasks = (batch.tasks(gram) for batch in batches)
    logits = [np.asarray(head.fit(support, mode)(queries)) for support, queries in tasks]
    for scores, batch in zip(logits, batches, strict=True):
        if scores.shape != (wanted := (*batch.query_labels.shape, batch.ways)):
            raise HandfulError(f"The head {kind_of(head)} gave shape {scores.shape}, not {wanted}.")
        if not np.isfinite(scores).all():
            raise HandfulError(f"The head {kind_of(head)} gave NaN or infinity.")
    return logits
