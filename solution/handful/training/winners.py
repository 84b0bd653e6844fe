"""The choice of each mode's winner from the learners' best checkpoints and their ensembles."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from handful.core.choices import Mode
from handful.core.deadline import Deadline
from handful.core.devices import Device, count_cores
from handful.core.threads import one_blas_thread
from handful.methods.ensemble.combiner import Combiner
from handful.methods.ensemble.fitting import EnsembleJob
from handful.methods.ensemble.outputs import ValidationOutputs
from handful.methods.ensemble.selection import Candidate, Decision, Rules, assess, decide
from handful.methods.ensemble.weighing import Prior
from handful.methods.validation.episodes import ValidationEpisodes
from handful.model.calibration import with_calibrations
from handful.model.config.hyperparameters import Config
from handful.model.instant import frozen_priors
from handful.model.model import can_be_exported
from .backends.base import Backend, Died, Failed, Reply
from .runs.budget import Budget
from .supervisor import TrainingResult
from .worker.messages import Checkpoint

_WORKER = "handful.methods.ensemble.fitting:StackingWorker"
_MOST_WORKERS = 4
_TUNED_TRUST, _LEAST_TRUST = 0.5, 0.15
_STALL_SHARE = 0.6  # Of the time for all: one job that takes longer gives way to the others.


def select(
    training: TrainingResult,
    config: Config,
    modes: Sequence[Mode],
    seed: int,
    backend: Backend,
    budget: Budget,
) -> tuple[dict[Mode, Decision], Combiner | None]:
    """Each mode's decision, and the best `independent` candidate that can be exported."""
    best = {learner.name: learner.best for learner in training.learners if learner.best}
    validation = training.validation
    assert isinstance(validation, ValidationEpisodes)
    outputs = ValidationOutputs(
        validation,
        {name: checkpoint.tables for name, checkpoint in best.items()},
        {name: checkpoint.features for name, checkpoint in best.items()},
    )
    members = _within(config.latency_limit, outputs.distinct_members(), best)
    kinds = config.stackers if len(members) > 1 else ()
    priors = _priors(members, best) if training.new_domains and kinds else ()
    jobs = [
        EnsembleJob(kind, members, m, config.heads[m], seed, priors)
        for m in modes
        for kind in kinds
    ]
    # If time runs short, every mode should have its cheap and strong candidates.
    jobs.sort(key=lambda job: job.kind not in ("mean", "joined"))
    deadline = budget.stacking_end(training.weight_bytes)
    fitted = list(zip(jobs, fit_ensembles(jobs, outputs, backend, deadline), strict=True))

    def measured(combiner: Combiner) -> Combiner:
        readouts = {name: checkpoint.member.readout for name, checkpoint in best.items()}
        with one_blas_thread():
            return with_calibrations(combiner, readouts, outputs.images, validation.classes)

    seconds = {name: checkpoint.seconds_an_image for name, checkpoint in best.items()}
    limits = config.validation.margin, config.max_steps is None, config.latency_limit
    singles = {n: {m: assess(Combiner("single", (n,)), outputs, m) for m in modes} for n in best}
    overall = {name: fmean(c.accuracy for c in own.values()) for name, own in singles.items()}
    rules = Rules(seconds, *limits, training.new_domains, overall if len(modes) > 1 else {})
    trained = {name: checkpoint.member for name, checkpoint in best.items()}
    decisions, portable = {}, None
    for mode in modes:
        results = {job.kind: result for job, result in fitted if job.mode == mode}
        candidates = [own[mode] for own in singles.values()]
        candidates += [result for result in results.values() if isinstance(result, Candidate)]
        left_out = {kind: why for kind, why in results.items() if isinstance(why, str)}
        left_out |= {one.name: one.outcome for one in training.learners if not one.best}
        decisions[mode] = decide(candidates, left_out, rules)
        if mode == "independent":
            winner = measured(decisions[mode].winner)
            decisions[mode] = replace(decisions[mode], winner=winner)
            if can_be_exported(winner, trained):
                portable = winner
            elif plain := [c for c in candidates if can_be_exported(c.combiner, trained)]:
                portable = measured(decide(plain, {}, rules).winner)
    return decisions, portable


def _priors(names: Sequence[str], best: Mapping[str, Checkpoint]) -> tuple[Prior, ...]:
    """Every depth and pooling of each member, for a task to weigh.

    A member counts for less if it was tuned to other domains, or did badly in them. It never counts
    for nothing, since it may be the one that suits the next.
    """
    top = max(best[name].score.accuracy for name in names) or 1.0

    def trust(checkpoint: Checkpoint) -> float:
        standing = max(_LEAST_TRUST, (checkpoint.score.accuracy / top) ** 2)
        return standing * (1 if checkpoint.frozen else _TUNED_TRUST)

    return tuple(
        prior._replace(weight=prior.weight * trust(best[name]))
        for name in names
        for prior in frozen_priors(name, best[name].member)
    )


def _within(limit: float, names: Sequence[str], best: Mapping[str, Checkpoint]) -> tuple[str, ...]:
    """The most accurate learners that together keep to the latency limit."""
    kept = set()
    for name in sorted(names, key=lambda name: -best[name].score.accuracy):
        if best[name].seconds_an_image <= limit:
            limit -= best[name].seconds_an_image
            kept.add(name)
    return tuple(name for name in names if name in kept)


def fit_ensembles(
    jobs: Sequence[EnsembleJob], outputs: ValidationOutputs, backend: Backend, deadline: Deadline
) -> list[Candidate | str]:
    """For each job, in order of priority, its candidate or the reason that there is none.

    Jobs run in workers, so that one that fails or stalls costs only itself.
    """
    results: list[Candidate | str] = ["skipped: no time was left"] * len(jobs)
    cores = Device("CPU", min(count_cores(), _MOST_WORKERS) if backend.concurrent else 1)
    waiting = deque(range(len(jobs)))
    running: dict[int, int] = {}  # Each busy worker's place in `jobs`.
    stalled_at: dict[int, Deadline] = {}
    idle: list[int] = []
    patience = _STALL_SHARE * deadline.left
    while (waiting or running) and not deadline.passed:
        while waiting and len(running) < cores.slots:
            place, fresh = waiting.popleft(), not idle
            worker = backend.start(_WORKER, cores, threads=1) if fresh else idle.pop()
            backend.send(worker, (jobs[place], outputs if fresh else None))
            running[worker], stalled_at[worker] = place, Deadline.after(patience, deadline.clock)
        event = backend.next_event(min(0.1, deadline.left))
        if isinstance(event, Reply) and event.worker in running:
            results[running.pop(event.worker)] = event.message
            idle.append(event.worker)
        elif isinstance(event, Failed | Died) and event.worker in running:
            cause = event.summary if isinstance(event, Failed) else event.cause
            results[running.pop(event.worker)] = f"failed: {cause}"
            backend.stop(event.worker)
        for worker in list(running):
            if waiting and stalled_at[worker].passed:
                results[running.pop(worker)] = "skipped: it took too long"
                backend.stop(worker)
    for worker in (*running, *idle):
        backend.stop(worker)
    return results
