"""The folder that a run writes to. Only a folder marked as a run is ever reused."""

import json
import shutil
from pathlib import Path
from typing import Any

from .errors import InputError

FORMAT = "handful-run"
VERSION = 1
_MARKER = "run.json"
_CONTENTS = (
    "model",
    "predictions",
    "labels.json",
    "scores.txt",
    "scores.json",
    "detailed_results.html",
    _MARKER,
)


def check_run_folder(out: Path) -> None:
    if out.exists() and not (out.is_dir() and (_is_run(out) or not any(out.iterdir()))):
        raise InputError(f"{out} exists and is not one of our runs. Choose another --out.")


def start_run_folder(out: Path, record: dict[str, Any]) -> None:
    """Clear an earlier run, keeping it under `previous/` if it got as far as saving a model."""
    check_run_folder(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        earlier = [out / name for name in _CONTENTS if (out / name).exists()]
        if (out / "predictions").exists():
            shutil.rmtree(out / "previous", ignore_errors=True)
            (out / "previous").mkdir()
            for path in earlier:
                path.rename(out / "previous" / path.name)
        else:
            shutil.rmtree(out / "model", ignore_errors=True)
        write_record(out, record)
        (out / "model").mkdir()
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error


def write_record(out: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **record}, indent=1)
    (out / _MARKER).write_text(text, encoding="utf-8")


def _is_run(out: Path) -> bool:
    try:
        return bool(json.loads((out / _MARKER).read_bytes())["format"] == FORMAT)
    except (OSError, ValueError, KeyError, TypeError):
        return False
