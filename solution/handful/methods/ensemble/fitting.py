"""Fits each kind of ensemble, and cross-validates it in two folds."""

from dataclasses import dataclass, replace

import numpy as np

from handful.core.arrays import Floats, one_hot
from handful.core.choices import Mode
from handful.core.settings import Space
from handful.methods.heads.base import Head
from handful.methods.heads.ridge import Ridge
from handful.methods.validation.scores import score
from handful.methods.validation.search import search
from .combiner import Combiner
from .image_sets import Part
from .joining import join_queries, join_support, task_factors
from .outputs import ValidationOutputs
from .selection import Candidate, assess
from .stackers import pair_rows, stacking_of
from .weighing import Prior

_GREEDY_ROUNDS = 10
_MOST_ROWS = 20_000
_LEAST_WEIGHT = 0.05  # Below it a member does not repay its embedding time.


@dataclass(frozen=True)
class EnsembleJob:
    """A request to fit one kind of ensemble for one query mode."""

    kind: str
    members: tuple[str, ...]
    mode: Mode
    head: Space[Head]
    seed: int
    priors: tuple[Prior, ...] = ()
    """If tasks will come from new domains, the members' parts for each task to weigh."""


class StackingWorker:
    """Fits and scores ensembles. Its first request brings the validation outputs."""

    _outputs: ValidationOutputs

    def handle(self, request: tuple[EnsembleJob, ValidationOutputs | None]) -> Candidate:
        job, outputs = request
        self._outputs = outputs or self._outputs
        return cross_validate(job, self._outputs)


def cross_validate(job: EnsembleJob, outputs: ValidationOutputs) -> Candidate:
    twin = fit_combiner(job, outputs.swapped)
    return assess(fit_combiner(job, outputs), outputs, job.mode, twin)


def fit_combiner(job: EnsembleJob, outputs: ValidationOutputs) -> Combiner:
    """Fit to the stacking episodes."""
    if job.kind == "mean":
        combiner = Combiner(job.kind, job.members)
    elif job.kind == "greedy":
        combiner = _greedy(job, outputs)
    elif job.kind == "joined":
        combiner = _weighed(job, outputs) if job.priors else _joined(job, outputs)
    else:
        combiner = _stacked(job, outputs)
    batches = outputs.validation.batches["stack", job.mode]
    logits = outputs.logits(combiner, "stack", job.mode)
    return replace(combiner, scale=score(batches, logits).scale)


def _member_logits(job: EnsembleJob, outputs: ValidationOutputs) -> list[Floats]:
    batches = outputs.validation.batches["stack", job.mode]
    return [outputs.member_logits(job.members, batch, job.mode) for batch in batches]


def _weighted(job: EnsembleJob, weights: Floats, head: Head | None = None) -> Combiner:
    members = tuple(name for name, weight in zip(job.members, weights, strict=True) if weight > 0)
    return Combiner(job.kind, members, {"weights": weights[weights > 0] / weights.sum()}, head)


def _greedy(job: EnsembleJob, outputs: ValidationOutputs) -> Combiner:
    """Forward selection with replacement (Caruana et al. 2004)."""
    batches, logits = outputs.validation.batches["stack", job.mode], _member_logits(job, outputs)

    def loss(counts: Floats) -> float:
        return score(batches, [np.tensordot(counts / counts.sum(), x, 1) for x in logits]).loss

    counts = np.zeros(len(job.members))
    path = []
    for _ in range(_GREEDY_ROUNDS):
        options = [(loss(counts + pick), counts + pick) for pick in np.eye(len(counts))]
        path.append(min(options, key=lambda option: option[0]))
        counts = path[-1][1]
    return _weighted(job, min(path, key=lambda option: option[0])[1])


def _joined(job: EnsembleJob, outputs: ValidationOutputs) -> Combiner:
    """Searches the members' weights together with the head's ranges.

    Heads that judge queries together take too long for so many trials. For them the weights are
    found with ridge, and only then their own ranges.
    """
    batches, count = outputs.validation.batches["stack", job.mode], len(job.members)
    grams = [outputs.images.gram(Part(member))[0] for member in job.members]
    tasks = [zip(*map(batch.tasks, grams), strict=True) for batch in batches]
    weighed = [(support, queries, task_factors(support)) for support, queries in tasks]

    def weights_at(point: Floats) -> Floats:
        weights = point[:count] ** 2 + 1e-6
        return np.where(weights >= min(_LEAST_WEIGHT * weights.sum(), weights.max()), weights, 0)

    def loss(weights: Floats, head: Head, mode: Mode) -> float:
        logits = []
        for support, queries, factors in weighed:
            shares = weights[:, None] * factors
            shares /= shares.sum(axis=0)
            fitted = head.fit(join_support(support, shares), mode)
            logits.append(fitted(join_queries(queries, shares)))
        return score(batches, logits).loss

    alone = job.head if job.mode == "independent" else Space[Head](Ridge())
    point = search(
        lambda point: loss(weights_at(point), alone.at(point[count:]), "independent"),
        count + len(alone.ranges),
        job.seed,
    )
    weights, settings = weights_at(point), point[count:]
    if alone is not job.head:
        ranges = len(job.head.ranges)
        settings = search(lambda at: loss(weights, job.head.at(at), job.mode), ranges, job.seed)
    return _weighted(job, weights, job.head.at(settings))


def _weighed(job: EnsembleJob, outputs: ValidationOutputs) -> Combiner:
    """Searches only the head's ranges: weights that suit these domains say little of the next."""
    batches = outputs.validation.batches["stack", job.mode]

    def at(point: Floats) -> Combiner:
        return Combiner(job.kind, job.members, head=job.head.at(point), priors=job.priors)

    def loss(point: Floats) -> float:
        return score(batches, outputs.logits(at(point), "stack", job.mode)).loss

    return at(search(loss, len(job.head.ranges), job.seed))


def _stacked(job: EnsembleJob, outputs: ValidationOutputs) -> Combiner:
    batches = outputs.validation.batches["stack", job.mode]
    rows = np.concatenate([pair_rows(logits) for logits in _member_logits(job, outputs)])
    targets = np.concatenate([one_hot(b.query_labels, b.ways).ravel() for b in batches])
    kept = np.random.default_rng(job.seed).permutation(len(rows))[:_MOST_ROWS]
    state = stacking_of(job.kind).fit(rows[kept], targets[kept], job.seed)
    return Combiner(job.kind, job.members, state)
