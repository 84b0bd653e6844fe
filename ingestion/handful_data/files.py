"""One read-only view of a folder or a zip. Archives are read in place and never extracted."""

import bz2
import copy
import io
import lzma
import os
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Protocol, cast

from .errors import InputError
from .text import ZIP_ENCODINGS, decode_text

MAX_FILE_BYTES = 1 << 30
MAX_ARCHIVE_BYTES = 1 << 40  # Once unpacked.
MAX_DEPTH = 100
_MOST_IN_MEMORY = 64 << 20
_BLOCK = 8 << 10  # zipfile unpacks all that it has read of an LZMA file, at up to 7,000 to 1.
_UTF8_FLAG, _UNICODE_PATH = 0x800, 0x7075
_ZIP_ERRORS = zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, EOFError
# What macOS, Windows, Linux and network drives keep among a user's files.
_SYSTEM_NAMES = {
    *("__macosx", "network trash folder", "temporary items", "lost+found", "__pycache__"),
    *("thumbs.db", "desktop.ini", "$recycle.bin", "recycler", "system volume information"),
    *("@eadir", "@tmp", "@sharebin", "#recycle", "#snapshot", "~snapshot", "@__thumb"),
    *("@recycle", "@recently-snapshot", "@transcode"),
}


class Files(Protocol):
    """A read-only set of files. `names` are relative, sorted and use forward slashes.

    It is pickled as its path, and opened again by the process that gets it.
    """

    path: Path

    def __hash__(self) -> int: ...

    @property
    def names(self) -> list[str]: ...

    def has(self, name: str) -> bool: ...

    def open(self, name: str) -> IO[bytes]:
        """A seekable file. Raises OSError if it cannot be read or is over the limit."""

    def peek(self, name: str, count: int) -> bytes:
        """The first bytes, or none if they cannot be read."""


def open_files(path: Path, encoding: str | None = None) -> Files:
    """`encoding` is that of the names in a zip that does not say."""
    if os.path.isdir(path):
        return Folder(path)
    if not os.path.exists(path):
        raise InputError(f"{path} does not exist.")
    try:
        return _Archive(path, encoding)
    except (zipfile.BadZipFile, OSError, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path} is neither a folder nor a readable zip ({error}).") from error


def encoding_of(files: Files) -> str | None:
    """What `open_files` takes to open them again."""
    return files.encoding if isinstance(files, _Archive) else None


def read_file(files: Files, name: str) -> bytes:
    try:
        with files.open(name) as file:
            return file.read()
    except OSError as error:
        raise InputError(f"Cannot read {files.path / name}: {error.strerror or error}.") from error


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts `class2` before `class10`."""
    pieces = re.split(r"([0-9]{1,99})", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def is_stray(part: str) -> bool:
    """Whether a file or folder of this name is hidden, or a system's own."""
    return part.startswith((".", "~$")) or part.lower() in _SYSTEM_NAMES


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise OSError(f"it is larger than {MAX_FILE_BYTES >> 20} MiB")


class Folder:
    """The files in and below a folder, less hidden and system files.

    A name need not be listed to be opened: it may be any path, also one that goes through a zip.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._archives: dict[str, Files] = {}

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Folder, (self.path,)

    @cached_property
    def names(self) -> list[str]:
        above = frozenset(Path(os.path.realpath(self.path)).parents)
        try:
            return sorted(self._walk("", above), key=natural_order)
        except OSError as error:
            raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from error

    def _walk(self, prefix: str, ancestors: frozenset[Path]) -> Iterator[str]:
        real = Path(os.path.realpath(self.path / prefix))
        if real in ancestors:  # A link back up the tree.
            return
        if prefix.count("/") > MAX_DEPTH:
            top = self.path / prefix.partition("/")[0]
            raise InputError(f"{top} has folders more than {MAX_DEPTH} deep, which is the limit.")
        with os.scandir(self.path / prefix) as listing:
            entries = [entry for entry in listing if not is_stray(entry.name)]
        for entry in entries:
            if entry.is_symlink() and not os.path.exists(entry.path):
                yield prefix + entry.name  # It is reported if it is read.
            elif entry.is_dir():
                yield from self._walk(f"{prefix}{entry.name}/", ancestors | {real})
            elif entry.is_file():  # Not a pipe or a device.
                yield prefix + entry.name

    def has(self, name: str) -> bool:
        inside = self._in_archive(name)
        return inside[0].has(inside[1]) if inside else os.path.isfile(self.path / name)

    def open(self, name: str) -> IO[bytes]:
        if inside := self._in_archive(name):
            return inside[0].open(inside[1])
        _check_size((self.path / name).stat().st_size)
        return (self.path / name).open("rb")

    def peek(self, name: str, count: int) -> bytes:
        with suppress(OSError), self.open(name) as file:
            return file.read(count)
        return b""

    def _in_archive(self, name: str) -> tuple[Files, str] | None:
        found = re.fullmatch(r"(.*?\.zip)/(.+)", name.replace(os.sep, "/"), re.IGNORECASE)
        if not (found and os.path.isfile(self.path / found[1])):
            return None
        if found[1] not in self._archives:
            self._archives[found[1]] = open_files(self.path / found[1])
        return self._archives[found[1]], found[2]


class _Archive:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self.encoding = path, encoding
        self._zip = zipfile.ZipFile(path)
        entries = self._zip.infolist()
        if sum(entry.file_size for entry in entries) > MAX_ARCHIVE_BYTES:
            raise InputError(f"{path} unpacks to more than {MAX_ARCHIVE_BYTES >> 40} TiB.")
        self._entries = {
            name: entry
            for name, entry in zip(_names_of(entries, path, encoding), entries, strict=True)
            if not name.endswith("/") and not any(map(is_stray, name.split("/")))
        }
        self.names = sorted(self._entries, key=natural_order)

    def __reduce__(self) -> tuple[type, tuple[Path, str | None]]:
        return _Archive, (self.path, self.encoding)

    def has(self, name: str) -> bool:
        return name in self._entries

    def open(self, name: str) -> IO[bytes]:
        left = self._entries[name].file_size
        _check_size(left)
        with ExitStack() as stack, self._stream(name) as stream:
            small = left <= _MOST_IN_MEMORY
            file = io.BytesIO() if small else stack.enter_context(tempfile.TemporaryFile())
            while block := stream.read(_BLOCK):
                if (left := left - len(block)) < 0:
                    raise OSError("it is larger than its zip says")
                file.write(block)
            file.seek(0)
            stack.pop_all()
        return file

    def peek(self, name: str, count: int) -> bytes:
        with suppress(OSError), self._stream(name) as stream:
            return stream.read(count)
        return b""

    @contextmanager
    def _stream(self, name: str) -> Iterator[IO[bytes]]:
        entry = copy.copy(self._entries[name])
        # zipfile would unpack a few kilobytes of bzip2 to gigabytes at once, and `bz2` does not.
        if is_bzip2 := entry.compress_type == zipfile.ZIP_BZIP2:
            entry.compress_type, entry.file_size = zipfile.ZIP_STORED, entry.compress_size
            del entry.CRC  # It is that of the unpacked bytes, which bzip2 checks itself.
        try:
            with self._zip.open(entry) as stream:
                yield cast(IO[bytes], bz2.BZ2File(stream)) if is_bzip2 else stream
        except _ZIP_ERRORS as error:
            raise OSError(str(error)) from error


def _names_of(entries: list[zipfile.ZipInfo], path: Path, encoding: str | None) -> list[str]:
    """Most archivers store names in their system's encoding, without saying which."""
    stated = {entry: _stated_name(entry) for entry in entries}
    stored = {
        entry: entry.orig_filename.encode("cp437").split(b"/")
        for entry in entries
        if stated[entry] is None
    }
    parts = sorted({part for own in stored.values() for part in own if not part.isascii()})
    text = decode_text(b" / ".join(parts), f"the list of names in {path}", encoding, ZIP_ENCODINGS)
    decoded = dict(zip(parts, text.split(" / "), strict=False))
    names = (
        stated[entry]
        or "/".join(decoded.get(part) or part.decode("cp437") for part in stored.get(entry, ()))
        for entry in entries
    )
    return [name.replace("\\", "/").removeprefix("./").lstrip("/") for name in names]


def _stated_name(entry: zipfile.ZipInfo) -> str | None:
    """Its name, if that needs no guess. Info-ZIP's field counts while its checksum holds."""
    if entry.flag_bits & _UTF8_FLAG:
        return entry.filename
    start, extra = (
        struct.pack("<BI", 1, zlib.crc32(entry.orig_filename.encode("cp437"))),
        entry.extra,
    )
    while len(extra) >= 4:
        kind, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if kind == _UNICODE_PATH and field.startswith(start) and field != start:
            return field.removeprefix(start).decode(errors="replace")
    return entry.filename if entry.orig_filename.isascii() else None
