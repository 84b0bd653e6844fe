"""The folder that a submission saves to, and what ingestion records there afterwards."""

import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from handful_data.errors import InputError
from handful_data.text import read_record
from .run_folder import VERSION, is_free

_RECORD = "ingestion.json"


def check_model_folder(folder: Path) -> None:
    if not (is_free(folder) or (folder / _RECORD).is_file() or (folder / "code_dir").is_dir()):
        raise InputError(f"{folder} exists and is not a saved model. Choose another folder.")


def start_model_folder(folder: Path) -> None:
    """Provide an empty folder. An earlier model is renamed, never deleted."""
    check_model_folder(folder)
    try:
        if not is_free(folder):
            names = (Path(f"{folder.resolve()}_{number}") for number in itertools.count(1))
            folder.rename(next(name for name in names if not name.exists()))
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error


def finish_model_folder(
    folder: Path, protocol: str, seconds: float, datasets: Sequence[dict[str, Any]]
) -> None:
    """Record the run. `datasets` lists the classes that it saw, so that none is tested on."""
    record = {"version": VERSION, "protocol": protocol, "datasets": datasets}
    (folder / _RECORD).write_text(json.dumps(record), encoding="utf-8")
    if protocol != "2022":  # Last, since a scorer that is waiting takes it to mean "finished".
        (folder / "metadata").write_text(f"elapsedTime: {seconds}\n", encoding="utf-8")


def read_model_record(folder: Path) -> dict[str, Any]:
    """What `finish_model_folder` recorded; empty if another program made the folder."""
    return read_record(folder / _RECORD)
