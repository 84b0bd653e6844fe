"""The requests that the ingestion program sends to the submission's process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .protocols import Protocol


@dataclass(frozen=True)
class TrainRequest:
    """A request to meta-train the submission and save its model."""

    protocol: Protocol
    submission: Path
    model_dir: Path
    logs_dir: Path
    splits: Sequence[tuple[str, Path, Mapping[str, Sequence[str]]]]
    """Each dataset's name, path, and train and valid classes. Test datasets are not named."""
    seed: int
    ends_at: float | None
    """On the machine's monotonic clock, or None if the limit is not to be announced."""


@dataclass(frozen=True)
class LoadRequest:
    """A request to load a saved model: 2020 and 2021 meta-test in a new process."""

    model_dir: Path


@dataclass(frozen=True)
class UnlabelledTask:
    """A test task without its query labels or file names, which the submission must not see."""

    support_images: NDArray[Any]
    support_labels: NDArray[Any]
    original_labels: NDArray[Any]
    query_images: NDArray[Any]
