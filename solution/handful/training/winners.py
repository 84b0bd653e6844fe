"""The choice of each mode's winner from the learners' best checkpoints and their ensembles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..backends.base import Backend
from ..config.hyperparameters import Config
from ..core.blas import one_blas_thread
from ..core.choices import Mode
from ..ensemble.combiner import Combiner
from ..ensemble.fitting import EnsembleJob
from ..ensemble.outputs import ValidationOutputs
from ..ensemble.selection import Candidate, Decision, assess, decide
from ..ensemble.stackers import STACKERS
from ..learners.registry import is_built_in
from ..model.calibration import with_calibrations
from ..runs.budget import Budget
from ..worker.messages import Checkpoint
from .stacking import fit_ensembles
from .supervisor import TrainingResult


@dataclass(frozen=True)
class Selection:
    """The winner of each query mode, with its leaderboard."""

    decisions: Mapping[Mode, Decision]
    portable: Combiner | None
    """The best `independent` candidate that can be exported, which may be the winner."""


def select(
    training: TrainingResult,
    config: Config,
    modes: Sequence[Mode],
    seed: int,
    backend: Backend,
    budget: Budget,
) -> Selection:
    best = {learner.name: learner.best for learner in training.learners if learner.best}
    outputs = ValidationOutputs(
        training.validation,
        {name: checkpoint.tables for name, checkpoint in best.items()},
        {name: checkpoint.features for name, checkpoint in best.items()},
    )
    members = _within(config.latency_limit, outputs.distinct_members(), best)
    kinds = config.stackers if len(members) > 1 else ()
    prior = _prior(members, config, best) if training.new_domains else None
    jobs = [
        EnsembleJob(kind, members, m, config.heads[m], seed, prior) for m in modes for kind in kinds
    ]
    # If time runs short, every mode should have its cheap and strong candidates.
    jobs.sort(key=lambda job: job.kind not in ("mean", "joined"))
    deadline = budget.stacking_end(training.weight_bytes)
    fitted = list(zip(jobs, fit_ensembles(jobs, outputs, backend, deadline), strict=True))

    def measured(combiner: Combiner) -> Combiner:
        readouts = {name: checkpoint.member.readout for name, checkpoint in best.items()}
        with one_blas_thread():
            return with_calibrations(
                combiner, readouts, outputs.images, training.validation.classes
            )

    seconds = {name: checkpoint.seconds_an_image for name, checkpoint in best.items()}
    rules = seconds, config.validation.margin, config.max_steps is None, config.latency_limit
    decisions, portable = {}, None
    for mode in modes:
        results = {job.kind: result for job, result in fitted if job.mode == mode}
        candidates = [assess(Combiner("single", (name,)), outputs, mode) for name in best]
        candidates += [result for result in results.values() if isinstance(result, Candidate)]
        left_out = {kind: why for kind, why in results.items() if isinstance(why, str)}
        left_out |= {one.name: one.outcome for one in training.learners if not one.best}
        decisions[mode] = decide(candidates, left_out, *rules, training.new_domains)
        if mode == "independent":
            winner = measured(decisions[mode].winner)
            decisions[mode] = replace(decisions[mode], winner=winner)
            if _can_be_exported(winner, best):
                portable = winner
            elif plain := [c for c in candidates if _can_be_exported(c.combiner, best)]:
                portable = measured(decide(plain, {}, *rules, training.new_domains).winner)
    return Selection(decisions, portable)


def _prior(
    names: Sequence[str], config: Config, best: Mapping[str, Checkpoint]
) -> tuple[float, ...]:
    """The configured shares. A tuned learner must earn all its weight on the held-out domain."""
    shares = {spec.name: spec.share for spec in config.learners}
    general = [name for name in names if best[name].frozen] or names
    return tuple(shares[name] * (name in general) for name in names)


def _can_be_exported(combiner: Combiner, best: Mapping[str, Checkpoint]) -> bool:
    built_in = all(is_built_in(best[name].member.kind) for name in combiner.members)
    return built_in and combiner.kind not in STACKERS


def _within(limit: float, names: Sequence[str], best: Mapping[str, Checkpoint]) -> tuple[str, ...]:
    """The most accurate learners that together keep to the latency limit."""
    kept = set()
    for name in sorted(names, key=lambda name: -best[name].score.accuracy):
        if best[name].seconds_an_image <= limit:
            limit -= best[name].seconds_an_image
            kept.add(name)
    return tuple(name for name in names if name in kept)
