"""`distil` for a predictor: several students learn its answers, and the nearest one is kept."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

import numpy as np

from handful.core.arrays import Floats, softmax
from handful.core.errors import HandfulError, TrainingError
from handful.methods.ensemble.image_sets import ImageSets
from handful.methods.validation.folds import NEVER, FoldedTask
from handful.methods.validation.intervals import wilson
from handful.model.instant import frozen_priors, weighed_model
from handful.model.model import MetaModel
from handful.sorting.cluster.means import means_on
from handful.sorting.images.items import Item, decoded_as
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.predictor.storage import save_predictor
from handful.sorting.students.distillation import KEY, Distillation, seconds_an_image
from handful.training.job import Job
from handful.training.runs.budget import Budget
from handful.training.runs.events import summarise
from handful.training.tuning import WORKER, batches_of, leaderboard_of
from handful.training.worker.messages import Checkpoint, Role
from .options import Run
from .own_classes import task_fingerprint
from .syllabus import CHOOSING, HELD_OUT, TESTING, Syllabus

_TIE = 1.1  # A smaller student is kept, unless it is this many times as far from its teacher.
_TIMING_SECONDS = 12.0
_FEWEST_JUDGED = 5  # Held-out images of a class.


class _Student(NamedTuple):
    """A candidate, with its probabilities for the pile from a fit without the held-out images."""

    name: str
    checkpoint: Checkpoint
    model: MetaModel
    probabilities: Floats


def run_distil(run: Run, teacher: Answerer, pile: Sequence[Item]) -> tuple[Answerer, Budget]:
    _check(teacher)
    trainer, pile = run.trainer("student"), list(decoded_as(teacher.support.decoding, pile))
    identity = {
        "data": task_fingerprint([], [], pile),
        "teacher": [*teacher.label_of, *map(str, teacher.label_of.values())],
        "model": [member.sha256 for member in teacher.model.members.values()],
    }
    with run.open(trainer, identity, "predictor") as (budget, folder, attempt):
        restored = folder and folder.restored and folder.restored.validation
        with means_on(trainer.backend, trainer.address, trainer.verbose) as means:
            if restored and isinstance(begun := restored[0], FoldedTask):
                keys = set(begun.digests)
                pile = [item for item in map(Item.identified, pile) if item.digest in keys]
            syllabus = Syllabus.of(
                teacher, pile, means, None if restored else budget.teaching_end()
            )
        task, images = syllabus.task(), syllabus.pixels()
        if restored and not np.array_equal(images, restored[1]):
            raise HandfulError("The run cannot be resumed, since its images have changed.")
        budget.plan_for_tuning(len(images), folder is not None, _TIMING_SECONDS)
        roles = {s.name: Role(None if s.frozen else HELD_OUT) for s in trainer.config.learners}
        frozen = [name for name, role in roles.items() if role.held_out is None]
        source = batches_of(task, images, (trainer.seed, attempt))
        training, log = trainer.train(
            Job(source, WORKER, (task, images), roles, frozen), budget, folder
        )

        best = {one.name: one.best for one in training.learners if one.best}
        folds = task.folds[len(syllabus.support.keys) :]
        students = _students(best, syllabus, folds)
        wanted = softmax(syllabus.logits[: len(students[0].probabilities)])
        folds = folds[: len(wanted)]
        chosen = _nearest(students, wanted, folds == CHOOSING)
        features = {chosen.name: chosen.checkpoint.features}
        support = syllabus.learnt(features, np.arange(len(wanted)))
        student = Answerer(chosen.model, support)
        found = _measured(chosen, wanted, folds == TESTING, teacher, student, syllabus)
        verdicts = {own.name: "farther from the teacher, or larger" for own in students}
        rows = leaderboard_of(training.learners, verdicts | {chosen.name: "winner"})
        facts = {"winner": chosen.name, "reason": str(found), "leaderboard": rows}
        log.record("decision", mode="independent", **facts)
        chosen.model.history = summarise(log.events) | {KEY: asdict(found)}
        if run.out and folder:
            save_predictor(chosen.model, support, "independent", run.out, folder.writer.at_hand)
    return student, budget


def _check(teacher: Answerer) -> None:
    if teacher.novelty:
        raise HandfulError(
            f"This predictor flags whatever is unlike {teacher.support.normal}. A pile shows too "
            "little of that to teach a student, which would miss it."
        )
    if set(teacher.support.labels) != teacher.support.classes:
        raise HandfulError("A student needs an example of every class, and not only its name.")
    if teacher.mode == "balanced":
        raise HandfulError("A student answers each image alone, which balanced mode does not.")


def _students(best: dict[str, Checkpoint], syllabus: Syllabus, folds: np.ndarray) -> list[_Student]:
    """Those that embedded the most images, which is all of them unless time was short."""
    done = {name: own for name, own in best.items() if own.progress == 1}
    count = max((len(own.features) for own in done.values()), default=0) - len(
        syllabus.support.keys
    )
    if (folds[: max(0, count)] == TESTING).sum() < _FEWEST_JUDGED - 1:
        raise TrainingError("No student had time to see enough images. Raise the time limit.")
    students = []
    for name, own in done.items():
        if len(own.features) == len(syllabus.support.keys) + count:
            model = weighed_model({name: own.member}, frozen_priors(name, own.member))
            support = syllabus.learnt({name: own.features}, np.flatnonzero(folds[:count] == NEVER))
            queries = ImageSets.whole({name: own.features[-count:]})
            logits = support.as_distinct().classifier(model).fitted().logits(queries)[0]
            students.append(_Student(name, own, model, softmax(logits)))
    return students


def _nearest(students: Sequence[_Student], wanted: Floats, rows: np.ndarray) -> _Student:
    distances = [np.square(own.probabilities - wanted)[rows].sum() for own in students]
    pairs = zip(students, distances, strict=True)
    tied = [own for own, distance in pairs if distance <= _TIE * min(distances)]
    return min(tied, key=lambda own: len(own.checkpoint.member.weights))


def _measured(
    chosen: _Student,
    wanted: Floats,
    rows: np.ndarray,
    teacher: Answerer,
    student: Answerer,
    syllabus: Syllabus,
) -> Distillation:
    labels = wanted[rows].argmax(axis=1)
    agrees = chosen.probabilities[rows].argmax(axis=1) == labels
    counts, kept = np.bincount(labels), np.bincount(labels, agrees)
    is_judged = counts >= min(_FEWEST_JUDGED, counts.max())
    worst = int(np.where(is_judged, kept / counts.clip(1), 2).argmin())
    theirs, ours = (
        seconds_an_image(own.model, own.members, own.support, syllabus.items[::-1])
        for own in (teacher, student)
    )
    return Distillation(
        student=chosen.name,
        images=len(wanted),
        tested=len(labels),
        agreement=float(agrees.mean()),
        interval=list(wilson(float(agrees.mean()), len(labels))),
        worst=[str(teacher.classes[worst]), int(kept[worst]), int(counts[worst])],
        speed_up=theirs / ours,
        megabytes=len(chosen.checkpoint.member.weights) / 1e6,
    )
