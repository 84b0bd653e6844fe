"""One read-only view of a folder or a zip. Archives are read in place and never extracted."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from ..errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_ARCHIVE_BYTES = 1 << 40  # Once unpacked.
_UTF8_FLAG = 0x800
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, RuntimeError, EOFError


class Files(Protocol):
    """A read-only set of files. `names` are relative, sorted and use forward slashes."""

    path: Path

    @property
    def names(self) -> list[str]: ...

    def read(self, name: str) -> bytes: ...

    def peek(self, name: str, count: int) -> bytes:
        """The first bytes, or none if they cannot be read."""


def open_files(path: Path) -> Files:
    if path.is_dir():
        return Folder(path)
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


class Folder:
    """The files in and below a folder, less hidden and system files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def names(self) -> list[str]:
        try:
            return sorted(self._walk(self.path, frozenset()), key=natural_order)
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
            elif entry.is_file() or not os.path.exists(entry.path):  # Not a pipe or a device.
                yield entry.name

    def read(self, name: str) -> bytes:
        _check_size((self.path / name).stat().st_size)
        return (self.path / name).read_bytes()

    def peek(self, name: str, count: int) -> bytes:
        with suppress(OSError), (self.path / name).open("rb") as file:
            return file.read(count)
        return b""


class _Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._zip = zipfile.ZipFile(path)
        entries = {_name_of(entry): entry for entry in self._zip.infolist()}
        if sum(entry.file_size for entry in entries.values()) > MAX_ARCHIVE_BYTES:
            raise InputError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES >> 40} TiB.")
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
        except _ZIP_ERRORS as error:
            raise OSError(str(error)) from error

    def peek(self, name: str, count: int) -> bytes:
        with suppress(OSError, *_ZIP_ERRORS), self._zip.open(self._entries[name]) as file:
            return file.read(count)
        return b""


def _name_of(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS and Linux write UTF-8 without saying so.
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./").lstrip("/")
