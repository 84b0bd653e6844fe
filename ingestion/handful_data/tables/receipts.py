"""The hidden note beside an output, which proves that the output is ours and untouched."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from handful_data.text import read_record

_FORM, _VERSION = "handful-receipt", 1


def receipt_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.handful")


def receipt_for(path: Path) -> str:
    """What the receipt says of an output whose paths are relative to the current folder."""
    base = relative_path(Path.cwd(), path.parent.resolve())
    return json.dumps({"format": _FORM, "version": _VERSION, "sha256": _sha256(path), "base": base})


def relative_path(path: str | Path, folder: str | Path) -> str:
    """With forward slashes, and absolute if it is on another drive."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def is_untouched(path: Path) -> bool:
    recorded = _read(path).get("sha256")
    return bool(recorded) and path.is_file() and recorded == _sha256(path)


def base_of(path: Path) -> str | None:
    """The folder that paths in our table are relative to, itself relative to the table's."""
    base = _read(path).get("base")
    return base if isinstance(base, str) else None


def _read(path: Path) -> dict[str, Any]:
    record = read_record(receipt_of(path))
    return record if record.get("format") == _FORM else {}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
