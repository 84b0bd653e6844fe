"""Copies or links images into a folder for each class, and keeps that up to date.

A hidden record lists what was written. Only an untouched copy of an image that is being sorted
again is ever removed, so the original is known to exist.
"""

import itertools
import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from handful.core.errors import HandfulError, trying_to
from handful.core.files import locked, writing
from handful.sorting.images.items import Item, file_item
from handful_data.files import Folder
from handful_data.folders import DOUBTFUL, RECORD, UNKNOWN
from handful_data.terminal import printable_logger
from handful_data.text import counted

_UNSAFE = r'[\x00-\x1f\x7f/\\:*?"<>|]|^[. ]|[. ]$|^$|(?i:^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)))'
_LONG_PATH = "\\\\?\\"  # Windows puts it before a link's target.
_LONGEST = 200  # Bytes. Most disks allow 255.

T = TypeVar("T")
Step = Callable[[int, int], None]
"""It is told how much is done, and of what total. It may raise, to stop the sorting."""

log = printable_logger(__name__)


class _Entry(NamedTuple):
    sha256: str
    link: str | None
    """Where it leads, if it is not a copy."""


class _Record(BaseModel, defer_build=True):
    format: Literal["handful-sorted"] = "handful-sorted"
    version: Literal[1] = 1
    files: list[tuple[str, _Entry]] = []
    folders: list[str] = []
    """Those that we made. Paths are relative, and their bytes are read as Latin-1."""


def folder_names(classes: Iterable[Any]) -> dict[Any, str]:
    """A name for each class that any system takes as one folder, and that no other class has."""
    names, used = {}, {DOUBTFUL, UNKNOWN}
    for label in sorted(classes, key=lambda label: _safe(str(label)) != str(label)):
        options = (_numbered(_safe(str(label)), number, "") for number in itertools.count(1))
        names[label] = next(name for name in options if _folded(name) not in used)
        used.add(_folded(names[label]))
    return names


def check_destination(folder: Path, sources: Iterable[str | os.PathLike[str]]) -> None:
    """`sources` are files or folders that are read."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise HandfulError(f"{folder} exists and is not a folder. Choose another place.")
    identity = cache(_identity)  # A pile's files share their folders.
    real = Path(os.path.realpath(folder))
    around = {identity(place) for place in (real, *real.parents)}
    for source in sources:
        own = Path(os.path.realpath(source))
        if identity(own) in around or identity(real) in map(identity, own.parents):
            raise HandfulError(
                f"Sorting into {folder} would mix copies with {os.fspath(source)}, which is read. "
                "Choose a folder apart from the originals."
            )


def _identity(path: Path) -> object:
    """The same for every name of a place, as on a disk that ignores case."""
    with suppress(OSError):
        if (status := os.stat(path)).st_ino:  # Some network drives number no file.
            return status.st_dev, status.st_ino
    return _folded(str(path))


def sort_into(
    folder: Path,
    answers: Sequence[tuple[Item, Any, bool]],
    classes: Iterable[Any],
    link: bool,
    step: Step | None = None,
) -> None:
    """Each item has its label, or None if it is of no class, and whether that is accepted."""
    check_destination(folder, (item.name for item, _, _ in answers))
    names = folder_names(classes) | {None: UNKNOWN}
    placed = [
        (item, names[label] if is_accepted else f"{DOUBTFUL}/{names.get(label, '')}".rstrip("/"))
        for item, label, is_accepted in answers
    ]
    with trying_to(f"sort into {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(folder):
            sort_files(folder, placed, link, step)


def sort_files(
    folder: Path, placed: Sequence[tuple[Item, str]], link: bool, step: Step | None = None
) -> None:
    """Put each item into the subfolder that is named beside it."""
    if outside := [sub for sub in {sub for _, sub in placed} if not _is_plain(folder, sub)]:
        raise HandfulError(f"{folder / min(outside)} is in the way: it is not an ordinary folder.")
    record, steps = _read_record(folder), itertools.count()

    def counting(things: Iterable[T]) -> Iterator[T]:
        """Each image is read once, and copied once."""
        for thing in things:
            if step:
                step(next(steps), 2 * len(placed))
            yield thing

    wanted = [(item, sub, _entry_for(item, link)) for item, sub in counting(placed)]
    ours = _untouched(folder, {_from_text(path): entry for path, entry in record.files})
    contents, links = ({entry[n] for *_, entry in wanted if entry[n]} for n in range(2))
    movable = {
        path
        for path, entry in ours.items()
        if entry.sha256 in contents or entry.link in links or not (folder / path).exists()
    }
    plan = _plan(folder, wanted, movable)
    for path in movable:
        if path not in plan or plan[path][1] != ours[path]:
            (folder / path).unlink()
    others = {path: entry for path, entry in ours.items() if path not in movable}
    needed = {str(up) for path in plan for up in PurePosixPath(path).parents[:-1]}
    made = set(map(_from_text, record.folders)) | {n for n in needed if not (folder / n).exists()}
    for name in sorted(made - needed, reverse=True):
        with suppress(OSError):  # It is not empty.
            if _is_plain(folder, name):
                (folder / name).rmdir()
                made.remove(name)
    # Before the copies, so that none is ever there without being in the record.
    _write_record(folder, others | {path: entry for path, (_, entry) in plan.items()}, made)
    for path, (item, entry) in counting(plan.items()):
        if not os.path.lexists(folder / path):
            _write(item, entry, folder / path)
    if others:
        text = "%s also holds %s from another pile, such as %s."
        log.warning(text, folder, counted(len(others), "earlier image"), min(others))


def _plan(
    folder: Path, wanted: Sequence[tuple[Item, str, _Entry]], movable: set[str]
) -> dict[str, tuple[Item, _Entry]]:
    """What to write at each path. A copy that the user has put in the right place is left so."""
    plan, used, numbers = {}, set[str](), dict[str, int]()
    for item, sub, entry in wanted:
        stem, suffix = os.path.splitext(_safe(os.path.basename(item.name)))
        for number in itertools.count(numbers.get(first := f"{sub}/{stem}{suffix}", 1)):
            path = _numbered(f"{sub}/{stem}", number, suffix)
            is_free = path in movable or not os.path.lexists(folder / path)
            if _folded(path) not in used and (is_free or _digest(folder / path) == entry.sha256):
                break
        numbers[first] = number + 1
        used.add(_folded(path))
        if is_free:
            plan[path] = item, entry
    return plan


def _entry_for(item: Item, link: bool) -> _Entry:
    if item.file is None or item.crop:
        raise HandfulError(f"Only files can be sorted into folders, and {item.name} is none.")
    if link and not os.path.isfile(item.name):
        raise HandfulError(f"Cannot link to {item.name}, which is not a file. Copy instead.")
    if not (digest := item.identified().digest):
        raise HandfulError(f"Cannot read {item.name} any more.")
    return _Entry(digest, _to_text(os.path.realpath(item.name)) if link else None)


def _untouched(folder: Path, entries: dict[str, _Entry]) -> dict[str, _Entry]:
    def is_as_written(path: Path, entry: _Entry) -> bool:
        if path.is_symlink():
            return _to_text(os.readlink(path).removeprefix(_LONG_PATH)) == entry.link
        return entry.link is None and _digest(path) == entry.sha256

    there = {
        path: entry
        for path, entry in entries.items()
        if _is_plain(folder, os.path.dirname(path)) and os.path.lexists(folder / path)
    }
    ours = {path: entry for path, entry in there.items() if is_as_written(folder / path, entry)}
    if edited := there.keys() - ours.keys():
        text = "Leaving %s changed since sorting, such as %s."
        log.warning(text, counted(len(edited), "image"), folder / min(edited))
    return ours


def _write(item: Item, entry: _Entry, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.link is not None:
        path.symlink_to(_from_text(entry.link))
        return
    assert item.file is not None
    with writing(path, sync=False) as partial:  # Its original is safe.
        with item.file[0].open(item.file[1]) as source, partial.open("xb") as copy:
            shutil.copyfileobj(source, copy)
        with suppress(OSError):  # It is in a zip, or the disk keeps no times.
            times = os.stat(item.name)
            os.utime(partial, ns=(times.st_atime_ns, times.st_mtime_ns))


def _read_record(folder: Path) -> _Record:
    try:
        return _Record.model_validate_json((folder / RECORD).read_bytes())
    except FileNotFoundError:
        return _Record()
    except ValidationError:
        raise HandfulError(
            f"{folder / RECORD} is damaged or from a later Handful, so earlier copies cannot be "
            "told from your own files. Choose another folder."
        ) from None


def _write_record(folder: Path, entries: dict[str, _Entry], folders: set[str]) -> None:
    files = [(_to_text(path), entry) for path, entry in entries.items()]
    record = _Record(files=files, folders=sorted(map(_to_text, folders)))
    with writing(folder / RECORD) as partial:
        partial.write_text(record.model_dump_json(), "utf-8")


def _is_plain(folder: Path, sub: str) -> bool:
    """Whether it lies below `folder`, and each part of it is an ordinary folder or is missing."""
    parts = PurePosixPath(sub).parts
    if not parts or os.path.isabs(sub) or ".." in parts or "\\" in sub or "\0" in sub:
        return False
    places = (folder.joinpath(*parts[:n]) for n in range(1, len(parts) + 1))
    return all(not os.path.lexists(p) or (p.is_dir() and not p.is_symlink()) for p in places)


def _digest(path: Path) -> str | None:
    return file_item(Folder(path.parent), path.name).identified().digest if path.is_file() else None


def _safe(name: str) -> str:
    stem, suffix = os.path.splitext(name) if len(os.fsencode(name)) > _LONGEST else (name, "")
    while len(os.fsencode(stem + suffix[:10])) > _LONGEST:
        stem = stem[: min(len(stem) - 1, _LONGEST)]
    return re.sub(_UNSAFE, "_", stem + suffix[:10])


def _numbered(stem: str, number: int, suffix: str) -> str:
    return f"{stem} ({number}){suffix}" if number > 1 else stem + suffix


def _folded(name: str) -> str:
    """Windows and macOS take names that differ only so as the same."""
    return unicodedata.normalize("NFC", name).casefold()


def _to_text(path: str) -> str:
    return os.fsencode(path).decode("latin-1")  # A file's name need not be valid text.


def _from_text(text: str) -> str:
    return os.fsdecode(text.encode("latin-1", "replace"))
