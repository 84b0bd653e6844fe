"""Reads what the ingestion program wrote."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .metrics import TaskResult

_VERSION = 1


class ScoringError(Exception):
    """The results cannot be scored."""


@dataclass(frozen=True)
class Results:
    run: dict[str, Any]
    tasks: list[TaskResult]
    training: dict[str, Any] | None
    """The leaderboard and learning curves, where the submission saved them."""


def read_results(folder: Path) -> Results:
    run = _read_record(folder / "run.json")
    labels = folder / "labels.json"
    try:
        tasks = [
            _task_result(folder / "predictions" / f"task_{number}.predict", task)
            for number, task in enumerate(_read_record(labels)["tasks"], start=1)
        ]
    except (KeyError, TypeError) as error:
        raise ScoringError(f"{labels} is damaged: {error!r}") from error
    if not tasks:
        raise ScoringError(f"{labels} lists no tasks.")
    return Results(run, tasks, _read_training(folder / "model" / "training.json"))


def _read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ScoringError(f"{path} is missing: ingestion did not finish.") from None
    except (OSError, ValueError) as error:
        raise ScoringError(f"Cannot read {path}: {error}") from error
    if not isinstance(record, dict) or record.get("version") != _VERSION:
        raise ScoringError(f"{path} is not in format version {_VERSION}.")
    return record


def _read_training(path: Path) -> dict[str, Any] | None:
    try:
        record = _read_record(path)
    except ScoringError:  # Optional, and another submission may use the name for anything.
        return None
    return record if record.get("format") == "handful-training" else None


def _task_result(path: Path, task: dict[str, Any]) -> TaskResult:
    labels = np.array(task["labels"], dtype=np.int64)
    try:
        with warnings.catch_warnings(action="ignore"):  # An empty file is named below.
            scores = np.loadtxt(path, ndmin=2)
    except (OSError, ValueError) as error:
        raise ScoringError(f"Cannot read {path}: {error}") from error
    expected = (len(labels), task["ways"])
    if scores.shape != expected:
        raise ScoringError(f"{path} has shape {scores.shape}, not {expected}.")
    if np.isnan(scores).any():
        raise ScoringError(f"{path} holds NaN.")
    return TaskResult(task["dataset"], task["ways"], task["shots"], labels, scores.argmax(axis=1))
