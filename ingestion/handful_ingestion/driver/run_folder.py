"""The folder that a run writes to. Only one that a run made is ever reused."""

import json
import shutil
from pathlib import Path
from typing import Any

from handful_data.errors import InputError
from handful_data.text import read_record

FORMAT = "handful-run"
VERSION = 1
_MARKER = "run.json"
_CONTENTS = (
    *("model", "logs", "plots", "predictions", "task_*.predict", "labels.json"),
    *("metadata_ingestion", "scores.txt", "scores.json", "detailed_results.html"),
    *("learning-curve-None.png", "set[0-9]", "set[0-9][0-9]", _MARKER),
)


def check_run_folder(out: Path) -> None:
    if not is_free(out) and read_record(out / _MARKER).get("format") != FORMAT:
        raise InputError(f"{out} exists and is not one of our runs. Choose another folder.")


def start_run_folder(out: Path, record: dict[str, Any]) -> None:
    """Clear an earlier run, keeping it under `previous/` if it got as far as saving a model."""
    check_run_folder(out)
    try:
        out.mkdir(parents=True, exist_ok=True)
        earlier = [path for pattern in _CONTENTS for path in out.glob(pattern)]
        records = read_record(out / _MARKER), read_record(out / "set1" / _MARKER)
        worth_keeping = any("meta_train_seconds" in record for record in records)
        if worth_keeping:
            shutil.rmtree(out / "previous", ignore_errors=True)
            (out / "previous").mkdir()
        for path in earlier:
            if worth_keeping:
                path.rename(out / "previous" / path.name)
            elif path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        write_record(out, record)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}.") from error


def write_record(out: Path, record: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **record}, indent=1)
    (out / _MARKER).write_text(text, encoding="utf-8")


def is_free(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
