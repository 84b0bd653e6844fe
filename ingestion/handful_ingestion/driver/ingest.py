"""Drives a submission through one edition's protocol."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from handful_data.errors import InputError
from handful_data.layouts import read_datasets
from handful_ingestion.editions.messages import LoadRequest, TrainRequest
from handful_ingestion.editions.protocols import Protocol
from . import run_folder
from .meta_test import SECONDS_A_TASK, MetaTestTasks, Splits, split_datasets
from .model_folder import check_model_folder, finish_model_folder, start_model_folder
from .process import SubmissionProcess

DEFAULT_TIME_LIMIT = 7200.0
_OVERRUN_GRACE = 5.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ingestion:
    """The settings of one ingestion run: which submission, on which data, under which edition."""

    protocol: Protocol
    data: Sequence[Path]
    submission: Path
    out: Path
    started: float
    """When the budget began, on the monotonic clock."""
    time_limit: float
    episodes: int
    seed: int
    seconds_a_task: float
    announce: bool
    """Whether the submission is told the time limit, in place of its own."""
    write_labels: bool = True
    """False on a platform, where participants can download ingestion's output."""


def ingest(job: Ingestion, model_dir: Path | None = None) -> None:
    """Meta-train and meta-test, leaving in `out` all that scoring needs."""
    splits = _checked_splits(job)
    tests = MetaTestTasks.from_splits(splits, job.protocol, job.episodes, job.seed)
    record = _record(job, splits)
    model_dir = model_dir or job.out / "model"
    _check_no_overlap(job, model_dir)
    if model_dir != job.out / "model":
        check_model_folder(model_dir)
    run_folder.start_run_folder(job.out, record)
    start_model_folder(model_dir)
    with SubmissionProcess() as process:
        if not job.protocol.uses_tensorflow:
            _write_settings(job)
        trained = _train(job, splits, model_dir, process)
        record["meta_train_seconds"] = trained - job.started
        run_folder.write_record(job.out, record)
        if not job.protocol.uses_tensorflow:
            truths = tests.run(process, job.out, job.seconds_a_task)
    if job.protocol.uses_tensorflow:
        predictions = job.out / "predictions"
        predictions.mkdir()
        truths = meta_test_saved_model(model_dir, tests, predictions, job.seconds_a_task)
    record["meta_test_seconds"] = time.monotonic() - trained
    if job.write_labels:
        text = json.dumps({"version": run_folder.VERSION, "tasks": truths})
        (job.out / "labels.json").write_text(text, encoding="utf-8")
    if not job.protocol.uses_tensorflow:
        _write_metadata(job, record, tests.count)
    run_folder.write_record(job.out, record)


def train_only(job: Ingestion) -> None:
    """Meta-train into `job.out` and stop, as the organisers' 2020 and 2021 ingestion does."""
    splits = _checked_splits(job)
    start_model_folder(job.out)
    with SubmissionProcess() as process:
        _train(job, splits, job.out, process)


def meta_test_saved_model(
    model_dir: Path, tests: MetaTestTasks, out: Path, seconds_a_task: float = SECONDS_A_TASK
) -> list[dict[str, Any]]:
    """Meta-test in a new process, as 2020 and 2021 do. Returns each task's `ground_truth`."""
    _require_tensorflow(tests.protocol)
    if not (model_dir / "code_dir" / "model.py").is_file():
        raise InputError(f"{model_dir} has no code_dir/model.py: ingestion did not finish.")
    with SubmissionProcess() as process:
        process.ask(LoadRequest(model_dir.resolve()), SECONDS_A_TASK, "while being imported")
        return tests.run(process, out, seconds_a_task)


def _require_tensorflow(protocol: Protocol) -> None:
    if protocol.uses_tensorflow and not (find_spec("tensorflow") and find_spec("gin")):
        raise InputError(
            f"The {protocol.name} protocol needs TensorFlow and gin. "
            'In a clone, run: pip install ".[tensorflow]"'
        )


def _check_no_overlap(job: Ingestion, output: Path) -> None:
    if output.resolve().is_relative_to(job.submission.resolve()):
        raise InputError(f"{output} is inside the submission, which is copied into it.")
    for path in (job.submission, *job.data):
        if path.resolve().is_relative_to(output.resolve()):
            raise InputError(f"{path} is inside {output}, which this run would replace.")


def _checked_splits(job: Ingestion) -> Splits:
    if not (job.submission / "model.py").is_file():
        raise InputError(f"{job.submission} is not a submission: it has no model.py.")
    _check_no_overlap(job, job.out)
    _require_tensorflow(job.protocol)
    splits = split_datasets(read_datasets(job.data), job.protocol, job.seed)
    if not any(classes["train"] for _, classes in splits):
        raise InputError(f"There are no train classes in {', '.join(map(str, job.data))}.")
    return splits


def _record(job: Ingestion, splits: Splits) -> dict[str, Any]:
    record: dict[str, Any] = {
        "protocol": job.protocol.name,
        "seed": job.seed,
        "episodes": job.episodes,
        "time_limit": job.time_limit,
    }
    if job.write_labels:
        record["datasets"] = [{"name": d.name, "splits": classes} for d, classes in splits]
    return record


def _train(job: Ingestion, splits: Splits, model_dir: Path, process: SubmissionProcess) -> float:
    """Meta-train and save, and return the monotonic time at which that ended."""
    base = [
        (dataset, {"train": classes["train"], "valid": classes["valid"]})
        for dataset, classes in splits
        if classes["train"] or classes["valid"]
    ]
    sources = [(d.name, d.files.path.resolve(), classes) for d, classes in base]
    ends_at = job.started + job.time_limit
    folders = job.submission.resolve(), model_dir.resolve(), job.out.resolve() / "logs"
    process.ask(
        TrainRequest(job.protocol, *folders, sources, job.seed, ends_at if job.announce else None),
        ends_at + _OVERRUN_GRACE - time.monotonic(),
        "during meta-training",
    )
    trained = time.monotonic()
    log.info("Meta-training took %.1f of %g s.", trained - job.started, job.time_limit)
    seen = [{"name": dataset.name, "splits": classes} for dataset, classes in base]
    finish_model_folder(model_dir, job.protocol.name, trained - job.started, seen)
    return trained


def _write_settings(job: Ingestion) -> None:
    (job.out / "logs").mkdir()
    settings = {
        "Seed": job.seed,
        "Image size": job.protocol.side,
        "Test tasks per dataset": job.episodes,
        "Time limit": job.time_limit,
        "Time limit per task": job.seconds_a_task,
    }
    (job.out / "logs" / "experimental_settings.txt").write_text(_yaml(settings), encoding="utf-8")


def _write_metadata(job: Ingestion, record: dict[str, Any], tasks: int) -> None:
    values = {
        "Total execution time": record["meta_train_seconds"] + record["meta_test_seconds"],
        "Meta-train time": record["meta_train_seconds"],
        "Meta-test time": record["meta_test_seconds"],
        "Number of test datasets": tasks // job.episodes,
        "Tasks per dataset": job.episodes,
    }
    (job.out / "metadata_ingestion").write_text(_yaml(values), encoding="utf-8")


def _yaml(values: dict[str, float]) -> str:
    return "".join(f"{key}: {value}\n" for key, value in values.items())
