"""Writes boxes as a table, as COCO's JSON or as YOLO's labels."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TextIO

from handful.core.errors import HandfulError, trying_to
from handful.core.files import PARTIAL, locked, name_to_keep
from handful.sorting.images.items import as_handful_error
from handful.sorting.outputs import new_table, replacing
from handful_data.files import is_stray
from handful_data.tables.sheets import write_rows
from handful_data.terminal import printable_logger
from .box import Boxed
from .coco import as_coco
from .table import COLUMNS, rows_of
from .yolo import LABELS, SETTINGS, as_yolo, settings_text

_JSON_MARK = "Written by Handful"
_YOLO_MARK = "# Written by Handful, with labels whose SHA-256 was "

Write = Callable[[Boxed], None]

log = printable_logger(__name__)


def box_writer(path: Path | None, classes: Sequence[Any]) -> AbstractContextManager[Write]:
    """Checks the destination on entry, and yields what takes each frame in turn.

    It writes COCO to a `.json`, YOLO to a folder or a name with no suffix, and otherwise a table,
    which goes to standard output if there is no `path`. `classes` is read only at the end.
    """
    if is_json(path) and path:
        return _coco_writer(path, classes)
    return _yolo_writer(path, classes) if is_folder(path) and path else _table_writer(path)


def is_json(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() == ".json" and not path.is_dir()


def is_folder(path: Path | None) -> bool:
    return path is not None and (path.is_dir() or not (path.suffix or path.exists()))


def table_stream(path: Path | None) -> AbstractContextManager[TextIO]:
    return new_table(path, COLUMNS, "boxes", keep=True) if path else nullcontext(sys.stdout)


@contextmanager
def json_document(path: Path) -> Iterator[dict[str, Any]]:
    """Yields an object to fill, which is then written."""
    document = dict[str, Any]()
    with replacing(path, _JSON_MARK.encode(), "a file of boxes that Handful wrote") as partial:
        yield document
        partial.write_text(json.dumps(document, indent=1) + "\n", "ascii")


@contextmanager
def _table_writer(path: Path | None) -> Iterator[Write]:
    with table_stream(path) as stream:
        header = [COLUMNS]  # It waits, so that an early error leaves nothing.

        def write(frame: Boxed) -> None:
            write_rows(stream, [*header, *rows_of(frame)])
            header.clear()

        yield write
        write_rows(stream, header)


@contextmanager
def _coco_writer(path: Path, classes: Sequence[Any]) -> Iterator[Write]:
    frames = list[Boxed]()
    with json_document(path) as document:
        yield frames.append
        document |= {"info": {"description": _JSON_MARK}, **as_coco(frames, classes, path.parent)}


@contextmanager
def _yolo_writer(folder: Path, classes: Sequence[Any]) -> Iterator[Write]:
    """The folder may hold other things, such as the images, but no labels of someone else's."""
    labels, settings, frames = folder / LABELS, folder / SETTINGS, list[Boxed]()
    with trying_to(f"write {folder}"):
        if os.path.lexists(labels) and not settings.exists():
            raise HandfulError(f"{labels} exists and is not Handful's. Choose another place.")
        with replacing(settings, _YOLO_MARK.encode(), "one that Handful wrote") as partial:
            yield frames.append
            names = list(map(str, classes))
            with tempfile.TemporaryDirectory(PARTIAL, ".", folder) as scratch, as_handful_error():
                (new := Path(scratch, LABELS)).mkdir()
                for name, text in as_yolo(frames, names):
                    (new / name).parent.mkdir(parents=True, exist_ok=True)
                    (new / name).write_text(text, "ascii")
                text = f"{_YOLO_MARK}{_digest(new)}\n{settings_text(names)}"
                partial.write_text(text, "utf-8", "backslashreplace")
                with locked(folder):
                    _make_way(labels, settings)
                    new.rename(labels)


def _make_way(labels: Path, settings: Path) -> None:
    if not os.path.lexists(labels):
        return
    if not labels.is_symlink() and _digest(labels).encode() in settings.read_bytes():
        shutil.rmtree(labels)
    else:
        kept = labels.rename(name_to_keep(labels))
        log.warning("%s was not as Handful left it, so it is kept as %s.", labels, kept)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not is_stray(path.name):
            digest.update(os.fsencode(path.relative_to(folder)) + b"\0" + path.read_bytes() + b"\0")
    return digest.hexdigest()
