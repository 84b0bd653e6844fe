"""Scoring on a platform, where only this program may see the labels and so draws the tasks."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from handful_ingestion.data.layouts import read_datasets
from handful_ingestion.data.splits import unseen_classes
from handful_ingestion.driver.ingest import meta_test_saved_model
from handful_ingestion.driver.meta_test import MetaTestTasks, Splits, ground_truth, split_datasets
from handful_ingestion.driver.model_folder import read_model_record
from handful_ingestion.editions.protocols import PROTOCOLS, Protocol

from .results import Results, ScoringError, read_predictions, read_record, read_training


def wait_for_ingestion(model_dir: Path, seconds: float) -> None:
    """Wait up to `seconds` for the model: in 2021 both programs may be started together."""
    ends_at = time.monotonic() + seconds
    while not (model_dir / "metadata").exists() and time.monotonic() < ends_at:
        time.sleep(0.5)


def results_of_saved_model(
    model_dir: Path, data: Path, protocol: Protocol, episodes: int, seed: int, split: str
) -> Results:
    """Meta-test a saved model, as the scoring programs of 2020 and 2021 do."""
    began = time.monotonic()
    datasets = read_datasets([data])
    splits: Splits
    if split == "test":
        trained_on = read_model_record(model_dir).get("datasets", [])
        splits = [(d, {split: unseen_classes(d, trained_on).names}) for d in datasets]
    else:
        splits = split_datasets(datasets, protocol, seed)
    tests = MetaTestTasks.from_splits(splits, protocol, episodes, seed, split)
    with TemporaryDirectory(prefix="handful-") as scratch:
        truths = meta_test_saved_model(model_dir, tests, Path(scratch))
        tasks = read_predictions(Path(scratch), truths, labels_allowed=False)
    run: dict[str, Any] = {"protocol": protocol.name, "seed": seed, "split": split}
    run["meta_test_seconds"] = time.monotonic() - began
    metadata = model_dir / "metadata"
    text = metadata.read_text(errors="replace") if metadata.is_file() else ""
    if found := re.search(r"^elapsedTime: *(\d+(\.\d*)?)", text, re.MULTILINE):
        run["meta_train_seconds"] = float(found[1])
    return Results(run, tasks, read_training(model_dir))


def results_without_labels(folder: Path, data: Path, episodes: int, seed: int) -> Results:
    """Read 2022's predictions, and recover their labels by drawing the same tasks again."""
    protocol = PROTOCOLS["2022"]
    run = read_record(folder / "run.json")
    if "meta_test_seconds" not in run:
        raise ScoringError(f"Ingestion did not finish in {folder}.")
    if (run["seed"], run["episodes"]) != (seed, episodes):
        raise ScoringError(
            f"Ingestion used --seed={run['seed']} --test_tasks_per_dataset={run['episodes']}, "
            "and scoring must draw the same tasks."
        )
    splits = split_datasets(read_datasets([data]), protocol, seed)
    tests = MetaTestTasks.from_splits(splits, protocol, episodes, seed)
    tasks = read_predictions(folder, list(map(ground_truth, tests.tasks())), labels_allowed=True)
    return Results(run, tasks, read_training(folder / "model"))
