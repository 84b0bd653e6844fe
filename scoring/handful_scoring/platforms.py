"""Scoring on a platform, where only this program may see the labels and so draws the tasks."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from handful_data.layouts import read_datasets
from handful_data.splits import unseen_classes
from handful_ingestion.driver.ingest import meta_test_saved_model
from handful_ingestion.driver.meta_test import MetaTestTasks, Splits, ground_truth, split_datasets
from handful_ingestion.driver.model_folder import read_model_record
from handful_ingestion.editions.protocols import PROTOCOLS, Protocol
from .results import Results, ScoringError, read_predictions, read_record, read_training

_NUMBER = r"\d{1,15}(\.\d*)?(e-\d+)?"
_METADATA = {
    "total_seconds": ("Total execution time", float),
    "meta_train_seconds": ("Meta-train time", float),
    "meta_test_seconds": ("Meta-test time", float),
    "datasets": ("Number of test datasets", int),
    "episodes": ("Tasks per dataset", int),
}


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
    is_ours = (folder / "run.json").exists()
    run = read_record(folder / "run.json") if is_ours else _organisers_record(folder)
    if "meta_test_seconds" not in run:
        raise ScoringError(f"Ingestion did not finish in {folder}.")
    if (run.get("seed", seed), run["episodes"]) != (seed, episodes):
        flags = f"--test_tasks_per_dataset={run['episodes']}"
        flags = f"--seed={run['seed']} {flags}" if is_ours else flags
        raise ScoringError(f"Ingestion used {flags}, and scoring must draw the same tasks.")
    splits = split_datasets(read_datasets([data]), protocol, seed)
    tests = MetaTestTasks.from_splits(splits, protocol, episodes, seed)
    if not is_ours and run["datasets"] * episodes != tests.count:
        problem = f"Ingestion had {run['datasets']} test datasets"
        raise ScoringError(f"{problem}, and {data} has {tests.count // episodes}.")
    truths = list(map(ground_truth, tests.tasks()))
    try:
        tasks = read_predictions(folder, truths, labels_allowed=True)
    except ScoringError as error:
        hint = "" if is_ours else f" Did ingestion use another seed than {seed}?"
        raise ScoringError(f"{error}{hint}") from error
    return Results(run | {"seed": seed}, tasks, read_training(folder / "model"))


def _organisers_record(folder: Path) -> dict[str, Any]:
    """What the organisers' ingestion writes as it ends, in the terms of `run.json`."""
    path = folder / "metadata_ingestion"
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except FileNotFoundError:
        raise ScoringError(
            f"Ingestion did not finish in {folder}: it has no {path.name}."
        ) from None
    except OSError as error:
        raise ScoringError(f"Cannot read {path}: {error.strerror}.") from error
    record: dict[str, Any] = {"protocol": "2022"}
    for key, (title, number) in _METADATA.items():
        if not (found := re.search(rf"^{title}:[ \t]*({_NUMBER})\s*$", text, re.MULTILINE)):
            raise ScoringError(f"{path} has no number for {title!r}.")
        record[key] = number(float(found[1]))
    return record
