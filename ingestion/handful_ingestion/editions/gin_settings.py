"""Reads a submission's `model.gin` and `config.gin`, as the 2020 and 2021 editions do."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gin

from handful_data.text import decode_text
from handful_ingestion.errors import SubmissionError
from .protocols import Protocol

_DEFAULT_EPISODE = (28, 5, 1, 19)


@dataclass(frozen=True)
class StreamSettings:
    """The settings that `config.gin` binds as `DataGenerator.<key>`. Episodes: [side, N, K, Q]."""

    mode: str = "episode"
    episode_config: Any = _DEFAULT_EPISODE
    valid_episode_config: Any = _DEFAULT_EPISODE
    batch_config: Any = None
    pool: str = "train"
    use_bilevel_ontology: bool = False

    def __post_init__(self) -> None:
        if self.mode not in ("episode", "batch"):
            raise ValueError("DataGenerator.mode must be 'episode' or 'batch'")
        if self.pool != "train":
            raise ValueError("DataGenerator.pool must be 'train'")
        if self.use_bilevel_ontology:
            raise ValueError("DataGenerator.use_bilevel_ontology must be False")
        lengths = {"episode_config": 4, "valid_episode_config": 4}
        if self.mode == "batch":
            lengths["batch_config"] = 2
        for key, length in lengths.items():
            value = getattr(self, key)
            whole = isinstance(value, list | tuple) and all(type(n) is int and n > 0 for n in value)
            if not whole or len(value) != length:
                raise ValueError(f"DataGenerator.{key} must be {length} positive whole numbers")


def parse_gin(path: Path) -> None:
    """Bind what the file says, if it exists."""
    if path.is_file():
        try:
            gin.parse_config(decode_text(path.read_bytes(), str(path)).splitlines())
        except Exception as error:  # Gin raises whatever its tokenizer does.
            raise SubmissionError(f"{path}: {error}") from error


def read_stream_settings(submission: Path, protocol: Protocol) -> StreamSettings:
    later_keys = ["use_bilevel_ontology"] if protocol.name == "2020" else None
    configured = gin.external_configurable(
        StreamSettings, "DataGenerator", "handful", denylist=later_keys
    )
    for key in ("episode_config", "valid_episode_config"):
        gin.bind_parameter(f"DataGenerator.{key}", (protocol.side, *_DEFAULT_EPISODE[1:]))
    parse_gin(submission / "model.gin")
    parse_gin(submission / "config.gin")
    try:
        settings: StreamSettings = configured()
    except ValueError as error:
        raise SubmissionError(f"{submission / 'config.gin'}: {error}") from error
    return settings
