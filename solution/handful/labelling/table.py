"""The CSV file in which labels are kept. A change rewrites only the cells that are ours."""

import csv
import errno
import io
import itertools
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from handful_ingestion.data.tables.columns import IMAGE_HEADINGS, LABEL_HEADINGS, heading
from handful_ingestion.data.tables.label_table import TableOptions, has_answers
from handful_ingestion.data.tables.receipts import base_of, relative_path
from handful_ingestion.data.tables.sheets import as_cell, cell_text, read_sheets
from handful_ingestion.data.text import decode_text, tidy

from ..core.errors import HandfulError
from ..core.system import replace_file
from ..inputs.images import as_handful_error
from .catalogue import stamp_of

_NEW = b"path,label\n"
_ADDED = {"aside": "set_aside", "checksum": "image_checksum", "group": "group"}
_TITLE_ROWS = 20
_BOM = "\ufeff"

Cells = Mapping[str, str]
"""Some of a row's `path`, `label`, `aside`, `checksum` and `group`."""


class Mark(NamedTuple):
    """What a person has said of an image: its class, or why it is set aside."""

    label: str = ""
    aside: str = ""


OPEN, NONE, SKIPPED = Mark(), Mark(aside="none"), Mark(aside="skipped")


class Entry(NamedTuple):
    """A row that names an image."""

    row: int
    path: str
    mark: Mark
    checksum: str
    group: str


class Table:
    """The file as it was read or last written. One that does not exist counts as empty."""

    def __init__(self, path: Path, options: TableOptions) -> None:
        self.path, self.stamp = path, stamp_of(path)
        self.base = os.path.realpath(path.parent / (base_of(path) or "."))
        """The folder that its paths are relative to."""
        self._rows: list[list[str]] = []
        self._header, self._columns = 0, dict[str, int]()
        try:
            raw = path.read_bytes() if self.stamp else b""
        except OSError as error:
            raise HandfulError(f"Cannot read {path}: {error.strerror}.") from error
        with as_handful_error():
            self._parse(raw if raw.strip() else _NEW, options)

    def entries(self) -> Iterator[Entry]:
        return filter(lambda entry: entry.path, map(self.entry, range(self._header + 1, len(self))))

    def entry(self, row: int) -> Entry:
        def text(key: str) -> str:
            cells, column = self._rows[row], self._columns.get(key)
            return "" if column is None or column >= len(cells) else cell_text(cells[column])

        label, aside = tidy(text("label")), Mark(aside=text("aside").casefold())
        mark = Mark(label) if label else aside if aside in (NONE, SKIPPED) else OPEN
        return Entry(row, text("path"), mark, text("checksum"), tidy(text("group")))

    def __len__(self) -> int:
        return len(self._rows)

    def cell_for(self, path: str) -> str:
        """How a row names the file at an absolute `path`."""
        return relative_path(path, self.base)

    def write(self, changes: Mapping[int, Cells]) -> None:
        """Change some rows, or add those just past the end. On any error nothing has changed."""
        rows, columns = list(self._rows), dict(self._columns)
        for key in _ADDED:
            if key not in columns and any(key in cells for cells in changes.values()):
                columns[key] = len(rows[self._header])
                rows[self._header] = [*rows[self._header], _ADDED[key]]
        width = len(rows[self._header])
        rows += [[]] * (max(changes, default=0) + 1 - len(rows))
        for row, cells in changes.items():
            rows[row] = rows[row] + [""] * (width - len(rows[row]))
            for key, value in cells.items():
                rows[row][columns[key]] = as_cell(value)
        try:
            self._replace(self._encoded(rows))
        except OSError as error:
            raise HandfulError(f"Cannot save to {self.path}: {error.strerror}.") from error
        self._rows, self._columns = rows, columns

    def keep_copy(self) -> Path:
        """Write what it holds under a new name. Raises OSError."""
        names = (self.path.with_stem(f"{self.path.stem}.kept-{n}") for n in itertools.count(1))
        kept = next(name for name in names if not os.path.lexists(name))
        kept.write_bytes(self._encoded(self._rows))
        return kept

    def _encoded(self, rows: Sequence[Sequence[str]]) -> bytes:
        stream = io.StringIO()
        csv.writer(stream, delimiter=self._delimiter, lineterminator=self._ending).writerows(rows)
        return (self._start + stream.getvalue()).encode()

    def _replace(self, content: bytes) -> None:
        if self.stamp and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        partial = self.path.with_name(f".{self.path.name}.handful-partial")
        try:
            partial.unlink(missing_ok=True)
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(self.path, partial)
            stamp = stamp_of(partial)
            if stamp_of(self.path) != self.stamp:
                raise HandfulError(f"{self.path} has just been changed. Try again.")
            replace_file(partial, self.path)
            self.stamp = stamp
        finally:
            partial.unlink(missing_ok=True)

    def _parse(self, raw: bytes, options: TableOptions) -> None:
        where = str(self.path)
        for sheet in read_sheets(raw, where, options.encoding):
            first = (row.cells for row in itertools.islice(sheet.rows, _TITLE_ROWS))
            if sheet.delimiter and any(_columns_in(cells, options) for cells in first):
                self._delimiter = sheet.delimiter
                for _ in sheet.rows:  # It names the line of an open quote.
                    pass
                break
        else:
            raise HandfulError(
                f"Labels are kept in a CSV table with the columns path and label, and {where} is "
                "none. To start from it, pass it as --support and choose another --labels."
            )
        text = decode_text(raw, where, options.encoding)
        # Excel reads UTF-8 only after this mark, and whatever lacks it is left as it is.
        self._start = "" if text.encode() == raw else _BOM
        self._ending = "\r\n" if "\r\n" in text else "\n"
        lines = io.StringIO(text, newline="")
        self._rows = list(csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True))
        found = ((row, _columns_in(cells, options)) for row, cells in enumerate(self._rows))
        self._header, self._columns = next(pair for pair in found if pair[1])
        self._check()

    def _check(self) -> None:
        titles = self._rows[self._header]
        if has_answers(list(map(heading, titles))):
            raise HandfulError(
                f"{self.path} has the answers of `handful predict`, which are not a person's "
                "labels. Choose another --labels. If you have checked them, add it as --support."
            )
        for row, cells in enumerate(self._rows[self._header + 1 :], self._header + 1):
            entry, place = self.entry(row), f"{self.path}, row {row + 1}"
            if any(cell.strip() for cell in cells[len(titles) :]):
                remedy = f"Put quotes round a name that contains {self._delimiter!r}."
                raise HandfulError(f"{place}: it has more cells than the first. {remedy}")
            if "\n" in entry.mark.label or ("\n" in entry.path and not entry.checksum):
                raise HandfulError(f"{place}: a name runs over several lines. Is a quote open?")


def _columns_in(cells: Sequence[str], options: TableOptions) -> dict[str, int]:
    """The places of the columns that we use, if this is the header."""
    headings = [heading(cell_text(cell)) for cell in cells]
    wanted = {
        "path": [options.image_column] if options.image_column else IMAGE_HEADINGS,
        "label": [options.label_column] if options.label_column else LABEL_HEADINGS,
        **{key: [title] for key, title in _ADDED.items()},
    }
    wanted["path"], wanted["label"] = [*wanted["path"], "path"], [*wanted["label"], "label"]
    columns = {
        key: headings.index(present[0])
        for key, names in wanted.items()
        if (present := [name for name in map(heading, names) if name in headings])
    }
    return columns if {"path", "label"} <= columns.keys() else {}
