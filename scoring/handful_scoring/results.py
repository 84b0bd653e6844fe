"""Reads what the ingestion program wrote."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from handful_ingestion.driver.run_folder import VERSION
from .metrics import TaskResult


class ScoringError(Exception):
    """The results cannot be scored."""


@dataclass(frozen=True)
class Results:
    """All that is scored: the run's record (`run.json`) and each task's result."""

    run: dict[str, Any]
    tasks: list[TaskResult]
    training: dict[str, Any] | None
    """The leaderboard and learning curves, where the submission saved them."""

    @property
    def protocol(self) -> str:
        return str(self.run.get("protocol", "2020"))

    @property
    def metric(self) -> str:
        """The attribute of `TaskResult` that the edition ranks by."""
        return "normalized_accuracy" if self.protocol == "2022" else "accuracy"


def read_results(folder: Path, model_dir: Path | None = None) -> Results:
    run = read_record(folder / "run.json")
    labels, latest = folder / "labels.json", run.get("protocol") == "2022"
    try:
        truths = read_record(labels)["tasks"]
        tasks = read_predictions(folder if latest else folder / "predictions", truths, latest)
    except (KeyError, TypeError) as error:
        raise ScoringError(f"{labels} is damaged: {error!r}") from error
    if not tasks:
        raise ScoringError(f"{labels} lists no tasks.")
    return Results(run, tasks, read_training(model_dir or folder / "model"))


def read_record(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        raise ScoringError(f"{path} is missing: ingestion did not finish.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise ScoringError(f"Cannot read {path}: {error}") from error
    if not isinstance(record, dict) or record.get("version") != VERSION:
        raise ScoringError(f"{path} is not in format version {VERSION}.")
    return record


def read_training(model_dir: Path) -> dict[str, Any] | None:
    try:
        record = read_record(model_dir / "training.json")
    except ScoringError:  # Optional, and another submission may use the name for anything.
        return None
    return record if record.get("format") == "handful-training" else None


def read_predictions(
    folder: Path, truths: Sequence[dict[str, Any]], labels_allowed: bool
) -> list[TaskResult]:
    """Read each task's file. With `labels_allowed` it may hold labels in place of scores."""
    results = []
    for number, truth in enumerate(truths, start=1):
        path, labels = folder / f"task_{number}.predict", np.array(truth["labels"], dtype=np.int64)
        try:
            with warnings.catch_warnings(action="ignore"):  # An empty file is named below.
                rows = np.loadtxt(path, ndmin=2)
        except (OSError, ValueError) as error:
            raise ScoringError(f"Cannot read {path}: {error}") from error
        if np.isnan(rows).any():
            raise ScoringError(f"{path} holds NaN.")
        expected = (len(labels), truth["ways"])
        if rows.shape == expected:
            predicted = rows.argmax(axis=1)
        elif labels_allowed and rows.shape == (len(labels), 1):
            predicted = rows[:, 0].astype(np.int64)
        else:
            raise ScoringError(f"{path} has shape {rows.shape}, not {expected}.")
        shape = truth["ways"], truth["shots"]
        results.append(TaskResult(truth["dataset"], *shape, labels, predicted))
    return results
