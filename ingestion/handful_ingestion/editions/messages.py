"""What the ingestion program asks of the submission's process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from .protocols import Protocol


@dataclass(frozen=True)
class MetaTrain:
    protocol: Protocol
    submission: Path
    model_dir: Path
    logs_dir: Path
    splits: Sequence[tuple[str, Path, Mapping[str, Sequence[str]]]]
    """Name, path, and train and valid classes. Test datasets are not named."""
    seed: int
    ends_at: float | None
    """On the machine's monotonic clock, or None if the limit is not to be announced."""


@dataclass(frozen=True)
class MetaTest:
    """Starts a new process on a saved model, as 2020 and 2021 do."""

    model_dir: Path


@dataclass(frozen=True)
class UnlabelledTask:
    """Query labels, file names and the sampler stay outside the submission's process."""

    support_images: NDArray[Any]
    support_labels: NDArray[Any]
    original_labels: NDArray[Any]
    query_images: NDArray[Any]
