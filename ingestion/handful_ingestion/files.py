"""One read-only view of a folder or a zip. Archives are read in place and never extracted."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from .errors import InputError

MAX_FILE_BYTES = 1 << 30


class Files(Protocol):
    """`names` are relative, sorted, and separated by forward slashes."""

    path: Path
    names: list[str]

    def read(self, name: str) -> bytes: ...


def open_files(path: Path) -> Files:
    if path.is_dir():
        return _Folder(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        return _Archive(path)
    except (zipfile.BadZipFile, OSError) as error:
        raise InputError(f"{path} is neither a folder nor a readable zip ({error}).") from error


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts `class2` before `class10`."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def _is_stray(part: str) -> bool:
    return part.startswith(".") or part.lower() in {"__macosx", "thumbs.db", "desktop.ini"}


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise OSError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")


class _Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self.names = sorted(self._walk(path, frozenset()), key=natural_order)
        except OSError as error:
            raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error

    def _walk(self, folder: Path, ancestors: frozenset[Path]) -> Iterator[str]:
        real = folder.resolve()
        if real in ancestors:  # A link back up the tree.
            return
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not _is_stray(entry.name)]
        for entry in entries:
            if entry.is_dir():
                below = self._walk(Path(entry.path), ancestors | {real})
                yield from (f"{entry.name}/{name}" for name in below)
            else:
                yield entry.name

    def read(self, name: str) -> bytes:
        _check_size((self.path / name).stat().st_size)
        return (self.path / name).read_bytes()


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip = zipfile.ZipFile(path)
        entries = {entry.filename.replace("\\", "/"): entry for entry in self._zip.infolist()}
        self._entries = {
            name: entry
            for name, entry in entries.items()
            if not name.endswith("/") and not any(map(_is_stray, name.split("/")))
        }
        self.names = sorted(self._entries, key=natural_order)

    def read(self, name: str) -> bytes:
        _check_size(self._entries[name].file_size)
        try:
            return self._zip.read(self._entries[name])
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise OSError(str(error)) from error
