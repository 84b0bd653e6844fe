"""Fits ensembles, each in a worker so that its failure costs only itself, and picks winners."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..arrays import Mode
from ..ensemble.combiner import Combiner
from ..ensemble.confidence import with_expectations
from ..ensemble.evidence import Evidence
from ..ensemble.fitting import Fit
from ..ensemble.selection import Candidate, Decision, assess, decide
from ..ensemble.stackers import STACKERS
from ..learners.registry import is_built_in
from ..model import one_blas_thread
from ..plan import Plan
from .backend import Backend, Died, Failed, Reply
from .budget import Budget
from .deadline import Deadline
from .messages import Checkpoint
from .supervisor import Training

_WORKER = "handful.ensemble.fitting:StackingWorker"
_DECIDING_SECONDS = 1.0
_STALL_SHARE = 0.6  # Of the time for all: one job that takes longer gives way to the others.


@dataclass(frozen=True)
class _Running:
    place: int
    stalled_at: Deadline


@dataclass(frozen=True)
class Selection:
    decisions: Mapping[Mode, Decision]
    portable: Combiner | None
    """The best `independent` candidate that can be exported, which may be the winner."""


def select(
    training: Training,
    plan: Plan,
    modes: Sequence[Mode],
    seed: int,
    backend: Backend,
    workers: int,
    budget: Budget,
) -> Selection:
    best = {trainee.name: trainee.best for trainee in training.trainees if trainee.best}
    evidence = Evidence(
        training.panel,
        {name: checkpoint.tables for name, checkpoint in best.items()},
        {name: checkpoint.features for name, checkpoint in best.items()},
    )
    members = _within(plan.latency_limit, evidence.distinct_members(), best)
    kinds = plan.stackers if len(members) > 1 else ()
    prior = _prior(members, plan, best) if training.new_domains else None
    jobs = [Fit(kind, members, m, plan.heads[m], seed, prior) for m in modes for kind in kinds]
    # If time runs short, every mode should have its cheap and strong candidates.
    jobs.sort(key=lambda job: job.kind not in ("mean", "joined"))
    deadline = budget.selection_end(sum(len(c.member.weights) for c in best.values()))
    deadline = deadline.earlier(min(_DECIDING_SECONDS, deadline.left / 4))
    fitted = list(zip(jobs, fit_ensembles(jobs, evidence, backend, workers, deadline), strict=True))

    def measured(combiner: Combiner) -> Combiner:
        readouts = {name: checkpoint.member.readout for name, checkpoint in best.items()}
        with one_blas_thread():
            return with_expectations(combiner, readouts, evidence.features, training.panel.classes)

    seconds = {name: checkpoint.seconds_an_image for name, checkpoint in best.items()}
    rules = seconds, plan.validation.margin, plan.max_steps is None, plan.latency_limit
    decisions, portable = {}, None
    for mode in modes:
        results = {job.kind: result for job, result in fitted if job.mode == mode}
        candidates = [assess(Combiner("single", (name,)), evidence, mode) for name in best]
        candidates += [result for result in results.values() if isinstance(result, Candidate)]
        left_out = {kind: why for kind, why in results.items() if isinstance(why, str)}
        left_out |= {t.name: t.outcome for t in training.trainees if not t.best}
        decisions[mode] = decide(candidates, left_out, *rules, training.new_domains)
        if mode == "independent":
            winner = measured(decisions[mode].winner)
            decisions[mode] = replace(decisions[mode], winner=winner)
            if _can_be_exported(winner, best):
                portable = winner
            elif plain := [c for c in candidates if _can_be_exported(c.combiner, best)]:
                portable = measured(decide(plain, {}, *rules, training.new_domains).winner)
    return Selection(decisions, portable)


def _prior(names: Sequence[str], plan: Plan, best: Mapping[str, Checkpoint]) -> tuple[float, ...]:
    """The plan's shares. A tuned learner must earn all its weight on the held-out domain."""
    shares = {spec.name: spec.share for spec in plan.learners}
    general = [name for name in names if best[name].frozen] or names
    return tuple(shares[name] * (name in general) for name in names)


def _can_be_exported(combiner: Combiner, best: Mapping[str, Checkpoint]) -> bool:
    built_in = all(is_built_in(best[name].member.kind) for name in combiner.members)
    return built_in and combiner.kind not in STACKERS


def _within(limit: float, names: Sequence[str], best: Mapping[str, Checkpoint]) -> tuple[str, ...]:
    """The most accurate learners that together keep to the latency limit."""
    kept = set()
    for name in sorted(names, key=lambda name: -best[name].grade.accuracy):
        if best[name].seconds_an_image <= limit:
            limit -= best[name].seconds_an_image
            kept.add(name)
    return tuple(name for name in names if name in kept)


def fit_ensembles(
    jobs: Sequence[Fit], evidence: Evidence, backend: Backend, workers: int, deadline: Deadline
) -> list[Candidate | str]:
    """For each job, in order of priority, its candidate or the reason that there is none."""
    results: list[Candidate | str] = ["skipped: no time was left"] * len(jobs)
    waiting = deque(range(len(jobs)))
    running: dict[int, _Running] = {}
    idle: list[int] = []
    patience = _STALL_SHARE * deadline.left
    while (waiting or running) and not deadline.passed:
        while waiting and len(running) < workers:
            place, fresh = waiting.popleft(), not idle
            worker = backend.start(_WORKER, threads=1) if fresh else idle.pop()
            backend.send(worker, (jobs[place], evidence if fresh else None))
            running[worker] = _Running(place, Deadline.after(patience, deadline.clock))
        event = backend.next_event(min(0.1, deadline.left))
        if isinstance(event, Reply) and event.worker in running:
            results[running.pop(event.worker).place] = event.message
            idle.append(event.worker)
        elif isinstance(event, Failed | Died) and event.worker in running:
            cause = event.summary if isinstance(event, Failed) else event.cause
            results[running.pop(event.worker).place] = f"failed: {cause}"
            backend.stop(event.worker)
        for worker, job in list(running.items()):
            if waiting and job.stalled_at.passed:
                results[running.pop(worker).place] = "skipped: it took too long"
                backend.stop(worker)
    for worker in (*running, *idle):
        backend.stop(worker)
    return results
