"""The feature cache's file: a table of bytes in SQLite, which drops what was used longest ago."""

import math
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from handful.core.errors import HandfulError
from handful_data.terminal import printable_logger

FOLDER_VARIABLE, LIMIT_VARIABLE, OFF = "HANDFUL_CACHE", "HANDFUL_CACHE_GB", "off"
_FILE = "features-1.sqlite"  # The number is the format's version.
_DEFAULT_GB = 8.0
_PATIENCE = 10.0  # Seconds that another process may hold the file.
_DROPPED_AT_ONCE = 16
_BYTES_A_TRANSACTION = 64 << 20
_PAUSE = 0.11  # SQLite has those who wait try again every 0.1 s.
_DAMAGED = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, used REAL, checksum INTEGER, value BLOB);
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
"""

log = printable_logger(__name__)


def cache_file() -> Path | None:
    """None if the cache is turned off."""
    folder = os.environ.get(FOLDER_VARIABLE) or user_cache_path("handful", appauthor=False)
    return None if folder == OFF else Path(folder, _FILE).expanduser()


def size_limit(gigabytes: object = None) -> float:
    """In bytes. By default, what the environment says."""
    if gigabytes is None:
        gigabytes = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_GB
    with suppress(ValueError):
        if 0 < (limit := 1e9 * float(str(gigabytes))) < math.inf:
            return limit
    raise HandfulError(
        f"The cache's size limit ({LIMIT_VARIABLE}) is a number of gigabytes, not {gigabytes!r}."
    )


def remove_file(path: Path) -> None:
    for own in (path, Path(f"{path}-journal")):
        own.unlink(missing_ok=True)


class DiskCache:
    """Values by key, shared by threads and processes. A failure is a miss, and is reported once."""

    def __init__(self, is_on: bool = True) -> None:
        self._path, self._limit = cache_file() if is_on else None, size_limit()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._writable, self._renewed = True, False
        self._hits: list[bytes] = []

    @property
    def is_on(self) -> bool:
        return self._path is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._close()

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values, with None for one that is absent or damaged."""
        found = {}
        with self._guarded(writing=False):
            if table := self._open():
                marks = ", ".join("?" * len(keys))
                query = f"SELECT key, checksum, value FROM entries WHERE key IN ({marks})"
                rows = table.execute(query, keys).fetchall()
                found = {key: value for key, own, value in rows if own == _checksum(key, value)}
                self._hits += found
        return list(map(found.get, keys))

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Store the entries, and record which ones `get` has found since the last call."""
        with self._guarded(writing=True):
            hits, self._hits, now = self._hits, [], time.time()
            if not (self._writable and (entries or hits) and (table := self._open())):
                return
            with table:
                uses = ((now, key) for key in hits)
                table.executemany("UPDATE entries SET used = ? WHERE key = ?", uses)
                rows = ((key, now, _checksum(key, value), value) for key, value in entries.items())
                table.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                fits = self._make_room(table)
            while (
                not fits
            ):  # The limit has been lowered, and others must get their turns meanwhile.
                time.sleep(_PAUSE)
                with table:
                    fits = self._make_room(table)

    def _make_room(self, table: sqlite3.Connection) -> bool:
        """Drop as much as one short transaction may. Returns whether that was enough."""
        size = """SELECT (page_count - freelist_count) * page_size
            FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
        drop = """DELETE FROM entries
            WHERE rowid IN (SELECT rowid FROM entries ORDER BY used LIMIT ?)"""
        goal = max(self._limit, table.execute(size).fetchone()[0] - _BYTES_A_TRANSACTION)
        while table.execute(size).fetchone()[0] > goal:
            if not table.execute(drop, [_DROPPED_AT_ONCE]).rowcount:
                return True
        return bool(goal == self._limit)

    def _open(self) -> sqlite3.Connection | None:
        if self._connection is None and self._path is not None:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, _PATIENCE, check_same_thread=False)
            # A kill still loses nothing. After a power cut, the checksums show what is damaged.
            self._connection.execute("PRAGMA synchronous = OFF")
            if not self._connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                self._connection.executescript(_SCHEMA)
        return self._connection

    def _close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    @contextmanager
    def _guarded(self, writing: bool) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                self._close()
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if code in _DAMAGED and self._renew():
                    log.warning("The feature cache %s was damaged, and starts afresh.", self._path)
                elif writing:
                    log.warning("Cannot add to the feature cache %s (%s).", self._path, error)
                    self._writable = False
                else:
                    log.warning("Going on without the feature cache %s (%s).", self._path, error)
                    self._path = None

    def _renew(self) -> bool:
        with suppress(OSError):
            if self._path is not None and not self._renewed:
                remove_file(self._path)
                self._renewed = True
                return True
        return False


def _checksum(key: object, value: object) -> int | str:
    if isinstance(key, bytes) and isinstance(value, bytes):
        return zlib.crc32(value, zlib.crc32(key))
    return "damaged"
