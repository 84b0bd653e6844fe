"""Drives a submission through the 2020 protocol: meta-train, then meta-test in a new process."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import run_folder
from .datasets import read_dataset
from .errors import InputError, SubmissionError
from .images import resize_aligned
from .phases import MetaTest, MetaTrain, UnlabelledTask
from .process import SubmissionProcess
from .sampling import TaskShape
from .splits import ClassSet, split_classes
from .tasks import Task, TaskSampler

DEFAULT_TIME_LIMIT = 7200.0
DEFAULT_EPISODES = 600
_TEST_SIDE = 28
_TEST_SHAPE = TaskShape.fixed(ways=5, shots=1, queries=19)
_SECONDS_A_TASK = 1000.0
_OVERRUN_GRACE = 5.0
_REPORT_EVERY = 10.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingestion:
    data: Sequence[Path]
    submission: Path
    out: Path
    time_limit: float = DEFAULT_TIME_LIMIT
    episodes: int = DEFAULT_EPISODES
    seed: int = 0


def ingest(job: Ingestion, started: float) -> None:
    """Write the model, predictions and labels. The budget counts from `started` (monotonic)."""
    _check(job)
    datasets = [read_dataset(path) for path in job.data]
    ways, needed = _TEST_SHAPE.ways[0], _TEST_SHAPE.images_a_class
    splits = [(dataset, split_classes(dataset, job.seed, ways, needed)) for dataset in datasets]
    test_sets = [ClassSet(dataset, classes["test"]) for dataset, classes in splits]
    tests = TaskSampler("test", test_sets, _TEST_SHAPE, _TEST_SIDE, resize_aligned)
    tests.warn_of_small_classes()

    record: dict[str, Any] = {
        "protocol": "2020",
        "seed": job.seed,
        "time_limit": job.time_limit,
        "datasets": [{"name": dataset.name, "splits": classes} for dataset, classes in splits],
    }
    run_folder.start_run_folder(job.out, record)
    model_dir = (job.out / "model").resolve()
    base = [
        (dataset.files.path.resolve(), {"train": classes["train"], "valid": classes["valid"]})
        for dataset, classes in splits
    ]
    ends_at = started + job.time_limit
    with SubmissionProcess() as process:
        process.ask(
            MetaTrain(job.submission.resolve(), model_dir, base, job.seed, ends_at),
            ends_at + _OVERRUN_GRACE - time.monotonic(),
            "during meta-training",
        )
        trained = time.monotonic()
    record["meta_train_seconds"] = trained - started
    log.info("Meta-training took %.1f of %g s.", trained - started, job.time_limit)

    _meta_test(job, model_dir, tests)
    run_folder.write_record(job.out, record | {"meta_test_seconds": time.monotonic() - trained})


def _check(job: Ingestion) -> None:
    if not (job.submission / "model.py").is_file():
        raise InputError(f"{job.submission} is not a submission: it has no model.py.")
    if job.out.resolve().is_relative_to(job.submission.resolve()):
        raise InputError(f"--out {job.out} is inside the submission, which is copied into it.")
    if find_spec("tensorflow") is None or find_spec("gin") is None:
        raise InputError(
            'The 2020 protocol needs TensorFlow and gin: pip install ".[tensorflow]" in a clone.'
        )
    run_folder.check_run_folder(job.out)


def _meta_test(job: Ingestion, model_dir: Path, tests: TaskSampler) -> None:
    (job.out / "predictions").mkdir()
    labels = []
    reported = time.monotonic()
    with SubmissionProcess() as process:
        process.tell(MetaTest(model_dir))
        for number, task in enumerate(tests.take(job.episodes, job.seed), start=1):
            question = UnlabelledTask(task.support_images, task.support_labels, task.query_images)
            scores = process.ask(question, _SECONDS_A_TASK, f"on test task {number}")
            _check_scores(scores, task, number)
            np.savetxt(job.out / "predictions" / f"task_{number}.predict", scores, fmt="%.17g")
            labels.append(
                {
                    "dataset": task.dataset,
                    "ways": task.ways,
                    "shots": task.shots,
                    "labels": task.query_labels.tolist(),
                }
            )
            if time.monotonic() - reported > _REPORT_EVERY:
                log.info("Meta-test: %d of %d tasks", number, job.episodes)
                reported = time.monotonic()
    text = json.dumps({"version": run_folder.VERSION, "tasks": labels})
    (job.out / "labels.json").write_text(text, encoding="utf-8")


def _check_scores(scores: NDArray[Any], task: Task, number: int) -> None:
    expected = (len(task.query_labels), task.ways)
    if scores.shape != expected:
        raise SubmissionError(
            f"Test task {number}: predict returned shape {scores.shape}, "
            f"not {expected}: a row of class scores for each query."
        )
    if np.isnan(scores).any():
        raise SubmissionError(f"Test task {number}: predict returned NaN.")
