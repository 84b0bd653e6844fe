"""The steps of driving a submission that every edition shares."""

import importlib.util
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from handful_data.datasets import read_dataset
from handful_data.splits import ClassSet
from handful_ingestion.errors import SubmissionError
from .messages import TrainRequest
from .organisers import provide_modules


def import_model(folder: Path, path_index: int) -> ModuleType:
    sys.path.insert(path_index, str(folder))
    provide_modules()
    spec = importlib.util.spec_from_file_location("model", folder / "model.py")
    if spec is None or spec.loader is None:
        raise SubmissionError(f"Cannot import {folder / 'model.py'}.")
    model = sys.modules["model"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(model)
    for name in ("MyMetaLearner", "MyLearner"):
        if not hasattr(model, name):
            raise SubmissionError(f"{folder / 'model.py'} does not define {name}.")
    return model


def base_sets(request: TrainRequest) -> tuple[list[ClassSet], list[ClassSet]]:
    """Read the base datasets, and return their train classes and their valid classes."""
    datasets = [
        (replace(read_dataset(path), name=name), splits) for name, path, splits in request.splits
    ]
    train, valid = (
        [ClassSet(dataset, splits[split]) for dataset, splits in datasets]
        for split in ("train", "valid")
    )
    return train, valid


def announce_budget(request: TrainRequest) -> None:
    """Pass the seconds left and the seed in the environment, since no edition has a way to."""
    if request.ends_at is not None:
        os.environ["HANDFUL_TIME_LIMIT"] = f"{max(0.01, request.ends_at - time.monotonic()):.2f}"
    os.environ["HANDFUL_SEED"] = str(request.seed)


def checked_learner(learner: Any) -> Any:
    if not hasattr(learner, "save"):
        raise SubmissionError(f"meta_fit returned {type(learner).__name__}, not a learner.")
    return learner
