"""Reads a submission's `config.json`, as the 2022 edition does."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful_data.errors import InputError
from handful_data.sampler import TaskShape
from handful_data.text import read_json_object, whole_number
from handful_ingestion.errors import SubmissionError

_ANY_TASK = {"N": None, "min_N": 2, "max_N": 20, "k": None, "min_k": 1, "max_k": 20}
_QUERIES = "query_images_per_class"


@dataclass(frozen=True)
class GeneratorSettings:
    """The training and validation data that a 2022 submission asks for."""

    batch_size: int | None
    """None if it trains on tasks, not batches."""
    validation_datasets: int
    train_ways: int | None
    train: TaskShape
    valid: TaskShape


def read_generator_settings(submission: Path) -> GeneratorSettings:
    path = submission / "config.json"
    try:
        given = read_json_object(path.read_bytes(), str(path)) if path.is_file() else {}
    except InputError as error:
        raise SubmissionError(str(error)) from error
    try:
        train = _task_config(given, "train_config", N=5)
        in_tasks = given.get("train_data_format", "task") == "task"
        return GeneratorSettings(
            None if in_tasks else whole_number("batch_size", given.get("batch_size", 16), 1),
            whole_number("validation_datasets", given.get("validation_datasets") or 0, 0, 9),
            train["N"],
            _shape(train),
            _shape(_task_config(given, "valid_config")),
        )
    except ValueError as error:
        raise SubmissionError(f"{path}: {error}.") from error


def _task_config(given: dict[str, Any], key: str, **defaults: int) -> dict[str, Any]:
    own = given.get(key) or {}
    if not isinstance(own, dict):
        raise ValueError(f"{key} must be an object")
    return _ANY_TASK | {_QUERIES: 20} | defaults | own


def _shape(config: dict[str, Any]) -> TaskShape:
    def bounds(key: str, least: int) -> tuple[int, int]:
        if config[key] is not None:
            return whole_number(key, config[key], least), config[key]
        low = whole_number(f"min_{key}", config[f"min_{key}"], least)
        return low, whole_number(f"max_{key}", config[f"max_{key}"], low)

    queries = whole_number(_QUERIES, config[_QUERIES], 1, 20)
    return TaskShape(bounds("N", 2), bounds("k", 1), queries, elastic=True)
