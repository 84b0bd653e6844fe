"""Training for one task: each learner's copies and folds, and the model that they end in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handful.core.arrays import Floats, Pixels
from handful.core.episodes import Episode, Source
from handful.core.threads import one_blas_thread
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.ensemble.tuned_share import tuned_priors
from handful.methods.ensemble.weighing import Prior
from handful.methods.learners.registry import is_built_in, with_defaults
from handful.methods.validation.folds import NEVER, TUNING_FOLDS, FoldedTask
from handful.model.config.hyperparameters import Config, LearnerSpec
from handful.model.instant import frozen_priors, weighed_model
from handful.model.member import Member
from handful.model.model import MetaModel
from .job import Job
from .learner_state import LearnerState
from .meta_learner import MetaTrainer
from .runs.budget import Budget
from .runs.events import known, summarise
from .runs.folder import RunFolder
from .shortfall import ENOUGH, lost_ground, shortfall
from .worker.messages import Checkpoint, Role

WORKER = "handful.training.worker.fold_worker:FoldWorker"
_COPIES = 3
_WAYS, _IMAGES_A_CLASS = 16, 3
_LEAST_SHARE = 0.03
_TUNING_SHARE = 4.0  # Of the time, against 1 for each meta-trained member as it is.


class Given(NamedTuple):
    """Frozen members that need no worker, with their priors and features of a task's examples."""

    members: Mapping[str, Member]
    priors: Sequence[Prior]
    features: Mapping[str, Floats]


def starting_from(model: MetaModel, config: Config) -> tuple[Config, dict[str, Role]]:
    """The learners for a meta-trained model, and the roles of those that start from its members.

    Its members stand in for the frozen learners. Those that meta-training fine-tuned are also
    tuned further, and then stand in for the other learners too.
    """
    specs, origins = [], {}
    # A host's model serves no `independent` mode.
    for name in (model.winners.get("independent") or model.winner("balanced")).members:
        member = model.members[name]
        settings = with_defaults(member.kind, member.settings)
        if is_built_in(member.kind):
            settings["fallback_encoders"] = []  # It has its weights.
        spec = LearnerSpec(f"model-{name}", member.kind, settings)
        specs.append(spec)
        origins[spec.name] = Role(None, member)
        if not spec.frozen:
            specs.append(replace(spec, name=f"{spec.name}-tuned", share=_TUNING_SHARE))
            origins[specs[-1].name] = Role((), member)
    if all(spec.frozen for spec in specs):
        tuned = [spec for spec in config.learners if not (spec.frozen or spec.waits)]
        specs += [replace(spec, share=_TUNING_SHARE / len(tuned)) for spec in tuned]
    return replace(config, learners=tuple(specs)), origins


def batches_of(task: FoldedTask, images: Pixels, seed: tuple[int, ...]) -> Source:
    """Batches of the examples, in which every class is as likely. Nothing validates by a stream."""
    by_class = [np.flatnonzero(task.labels == number) for number in range(len(task.classes))]
    random, each = np.random.default_rng(seed), _WAYS * _IMAGES_A_CLASS // min(_WAYS, len(by_class))

    def episodes() -> Iterator[Episode]:
        while True:
            chosen = random.permutation(len(by_class))[:_WAYS]
            rows = np.concatenate([random.permutation(by_class[c])[:each] for c in chosen])
            yield Episode.of_batch(images[rows], task.labels[rows])

    return Source(episodes, list)


def tune_model(
    trainer: MetaTrainer,
    origins: Mapping[str, Role],
    task: FoldedTask,
    images: Pixels,
    seed: tuple[int, ...],
    budget: Budget,
    folder: RunFolder | None,
    unread: int = 0,
    given: Given | None = None,
) -> tuple[MetaModel, dict[str, Floats]]:
    """The model, and its members' features of as many of the first `images` as time allowed.

    `unread` counts the examples that there was no time to read.
    """
    specs, roles, families = _copies(trainer.config.learners, origins, task)
    budget.plan_for_tuning(len(images), is_saved=folder is not None)
    trainer = replace(trainer, config=replace(trainer.config, learners=tuple(specs)))
    frozen = [name for name, role in roles.items() if role.held_out is None]
    job = Job(batches_of(task, images, seed), WORKER, (task, images), roles, frozen)
    training, log = trainer.train(job, budget, folder)

    best = _usable(training.learners, roles, task.required)
    count = min(len(checkpoint.features) for checkpoint in best.values())
    features = {name: checkpoint.features[:count] for name, checkpoint in best.items()}
    examples = min(count, len(task.labels))
    priors = [p for name, c in best.items() if c.frozen for p in frozen_priors(name, c.member)]
    members = {name: checkpoint.member for name, checkpoint in best.items()}
    if given:
        members, priors = {**members, **given.members}, [*priors, *given.priors]
        features |= {name: own[:count] for name, own in given.features.items()}
    trained = {name for name, checkpoint in best.items() if not checkpoint.frozen}
    copies = ({n: roles[n].held_out or () for n in names if n in trained} for names in families)
    tuned = list(filter(None, copies))
    support, labels = ImageSets.whole(features, examples), task.labels[:examples]
    with one_blas_thread():
        priors += tuned_priors(priors, tuned, support, labels, task.folds[:examples])
    if idle := _weightless(priors):
        priors = [prior for prior in priors if prior.part.member not in idle]
        members = {name: own for name, own in members.items() if name not in idle}
        features = {name: features[name] for name in members}

    used = _what_was_used(task, len(images), count, unread)
    if not tuned and any(not (s.frozen or s.waits) for s in specs):
        used += " Nothing was fine-tuned, so only the frozen learners answer."
    losses = list(lost_ground(training.learners, best, trainer.config, origins))
    if examples < ENOUGH * (wanted := len(task.labels) + unread):
        losses.append(f"there was time for {examples} of {wanted} examples")
    if warning := shortfall(losses, training.learners):
        log.record("shortfall", warning=warning)
    facts = {"winner": "joined", "leaderboard": _leaderboard(training.learners, priors, idle)}
    log.record("decision", mode="independent", reason=used, **facts)
    model = weighed_model(members, priors)
    model.history = summarise(log.events)
    return model, features


def _copies(
    learners: Sequence[LearnerSpec], origins: Mapping[str, Role], task: FoldedTask
) -> tuple[list[LearnerSpec], dict[str, Role], list[list[str]]]:
    """The learners to run, the role of each, and the names of each trained learner's copies."""
    count = _COPIES if (task.folds != NEVER).any() else 1
    specs, roles, families = [], {}, []
    for spec in learners:
        role = origins.get(spec.name) or Role(None if spec.frozen else ())
        if role.held_out is None:
            specs.append(spec)
            roles[spec.name] = role
            continue
        families.append([f"{spec.name}/{copy + 1}" for copy in range(count)])
        for copy, name in enumerate(families[-1]):
            specs.append(replace(spec, name=name, share=spec.share / count))
            roles[name] = Role(tuple(range(copy, TUNING_FOLDS, count)), role.origin)
    return specs, roles, families


def _usable(
    learners: Sequence[LearnerState], roles: Mapping[str, Role], required: int
) -> dict[str, Checkpoint]:
    """Without copies that stayed untrained, or any that would cost the others required images."""
    best = {one.name: one.best for one in learners if one.best}
    best = {n: c for n, c in best.items() if roles[n].held_out is None or not c.frozen} or best
    least = min(required, max(len(checkpoint.features) for checkpoint in best.values()))
    return {name: c for name, c in best.items() if len(c.features) >= least}


def _weightless(priors: Sequence[Prior]) -> set[str]:
    """The fine-tuned copies, if all together count for too little to repay running them."""
    shares = {p.part.member: p.weight for p in priors if p.held_out is not None}
    is_slight = 0 < len(shares) < len(priors) and sum(shares.values()) < _LEAST_SHARE * len(shares)
    return set(shares) if is_slight else set()


def _what_was_used(task: FoldedTask, read: int, embedded: int, unread: int) -> str:
    examples = min(embedded, len(task.labels))
    labelled, unlabelled = task.given
    text = f"Used {examples} of {labelled} examples, in {len(task.classes)} classes"
    text += f", and {embedded - examples} of {unlabelled} unlabelled images." if unlabelled else "."
    return text + " A longer time limit would allow more." * (embedded < read + unread)


def _leaderboard(
    learners: Sequence[LearnerState], priors: Sequence[Prior], idle: Collection[str]
) -> list[dict[str, Any]]:
    tuned = {prior.part.member: prior.weight for prior in priors if prior.held_out is not None}
    total = sum(tuned.values()) if len(tuned) == len(priors) else len(tuned)
    verdicts = {prior.part.member: "frozen, and weighed by its evidence" for prior in priors}
    verdicts |= {name: f"fine-tuned, {own / total:.0%} of the mix" for name, own in tuned.items()}
    return leaderboard_of(learners, verdicts | dict.fromkeys(idle, "left out: it adds too little"))


def leaderboard_of(
    learners: Sequence[LearnerState], verdicts: Mapping[str, str]
) -> list[dict[str, Any]]:
    """A learner that has no verdict was left out."""
    return [
        {
            "name": one.name,
            "accuracy": known(one.best.score.accuracy) if one.best else None,
            "seconds_an_image": one.best.seconds_an_image if one.best else None,
            **dict.fromkeys(("ci95", "gain", "margin")),
            "members": [one.name],
            "verdict": verdicts.get(one.name, f"left out: {one.outcome}"),
        }
        for one in learners
        if one.best or one.failure or not one.spec.waits
    ]
