"""A label table that Handful adds to. A change rewrites only the rows that it concerns."""

import errno
import os
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from handful.core.errors import HandfulError, trying_to
from handful.core.files import Stamp, name_to_keep, stamp_of, writing
from handful_data.errors import InputError
from handful_data.files import Folder
from handful_data.tables import label_table
from handful_data.tables.label_table import Entry, LabelTable, TableOptions
from handful_data.tables.receipts import base_of, relative_path
from handful_data.tables.sheets import Row, as_cell, cells_in, line_of, marked_for_excel
from .images.items import as_handful_error

_NEW = b"path,label\n"
_BOM = "\ufeff"

Cells = Mapping[str, str]
"""Some fields of an `Entry`, or cells of a suggestion."""


class Table:
    """The file as it was read or last written. One that does not exist counts as empty.

    Rows are numbered by the line on which they start. `remedy` is for a file that has no place
    for a label.
    """

    def __init__(self, path: Path, options: TableOptions, remedy: str) -> None:
        self.path, self.stamp = path, stamp_of(path)
        self.base = os.path.realpath(path.parent / (base_of(path) or "."))
        """The folder that its paths are relative to."""
        with trying_to(f"read {path}"):
            content = path.read_bytes() if self.stamp else b""
        with as_handful_error():
            table = _read(path, options, content if content.strip() else _NEW, remedy)
            self.entries = {entry.row.start: entry for entry in table.entries() if entry.path}
        self.has_answers, self.notes, sheet = table.is_ours, table.notes, table.sheet
        assert table.header
        assert sheet.delimiter
        self._header, self._width = table.header, len(table.titles)
        fields = *label_table.SUGGESTION_COLUMNS, *label_table.OWN_COLUMNS
        self._columns = {field: at for field in fields if (at := table.column(field)) is not None}
        self._lines, self._delimiter = list(sheet.lines), sheet.delimiter
        # Other programs may rely on UTF-8 that has no byte-order mark, so it is left without.
        self._is_bare = sheet.is_plain and not content.isascii()
        self._start = "" if sheet.is_plain else _BOM
        self.is_utf8 = content.endswith("".join(self._lines).encode())
        """Whether it is in UTF-8 already, as it will be once it is written."""
        self._ending = "\r\n" if self._lines[0].endswith("\r\n") else "\n"
        self._lines[-1] += self._ending * (not self._lines[-1].endswith(("\n", "\r")))

    def __len__(self) -> int:
        """The number of the next new row."""
        return len(self._lines)

    def cell_for(self, path: str) -> str:
        """How a row names the file at `path`."""
        return relative_path(path, self.base)

    def has_only(self, number: int, fields: Collection[str]) -> bool:
        """Whether all the other cells of a row are empty."""
        own = {self._columns.get(field) for field in fields}
        cells = self._cells(self._lines, self.entries[number].row)
        return not any(cell for column, cell in enumerate(cells) if column not in own)

    def write(self, changes: Mapping[int, Cells], removed: Collection[int] = ()) -> None:
        """Change some rows, or add those just past the end. On any error nothing has changed.

        Columns are added for the fields of an `Entry`, and for an audit's reason. Other cells need
        one to be there. No row's number changes when another is `removed`.
        """
        lines = self._lines + [""] * (max(changes, default=0) + 1 - len(self))
        columns, width, entries = dict(self._columns), self._width, dict(self.entries)
        wanted = {field for cells in changes.values() for field in cells}
        titles = {"reason": "reason"} if "drawn" in wanted else {}
        for field, title in (titles | label_table.OWN_COLUMNS).items():
            if field not in columns and field in wanted:
                columns[field], width = width, width + 1
                self._change(lines, self._header, {columns[field]: title}, width)
        for number, cells in changes.items():
            entry = self.entries.get(number) or Entry(Row(number + 1, [], number))
            placed = {columns[field]: own for field, own in cells.items() if field in columns}
            self._change(lines, entry.row, placed, width)
            fields: dict[str, Any] = {key: cells[key] for key in cells.keys() & entry._fields}
            entries[number] = entry._replace(**fields)
        for row in (entries.pop(number).row for number in removed):
            lines[row.start : row.line] = [""] * (row.line - row.start)
        with trying_to(f"save to {self.path}"):
            self.stamp = self._save(lines)
        self._lines, self._columns, self._width = lines, columns, width
        self.entries = entries

    def keep_copy(self) -> Path:
        """Write what it holds under a new name. Raises OSError."""
        with writing(kept := name_to_keep(self.path)) as partial:
            partial.write_bytes(self._content(self._lines))
        return kept

    def _content(self, lines: list[str]) -> bytes:
        content = "".join([self._start, *lines]).encode()
        return content if self._is_bare else marked_for_excel(content)

    def _cells(self, lines: list[str], row: Row) -> list[str]:
        return cells_in(lines[row.start : row.line], self._delimiter)

    def _change(self, lines: list[str], row: Row, changes: Mapping[int, str], width: int) -> None:
        cells = self._cells(lines, row)
        cells += [""] * (width - len(cells))
        for column, value in changes.items():
            cells[column] = as_cell(value)
        line = line_of(cells, self._delimiter, self._ending)
        lines[row.start : row.line] = [line, *[""] * (row.line - row.start - 1)]

    def _save(self, lines: list[str]) -> Stamp:
        def check() -> None:
            if stamp_of(self.path) != self.stamp:
                raise HandfulError(f"{self.path} has just been changed. Try again.")

        if self.stamp and not os.access(self.path, os.W_OK):
            raise PermissionError(errno.EACCES, "it is read-only")
        with writing(self.path, check) as partial:
            partial.write_bytes(self._content(lines))
            with suppress(OSError):
                shutil.copymode(self.path, partial)
            return stamp_of(partial)


def _read(path: Path, options: TableOptions, content: bytes, remedy: str) -> LabelTable:
    """The options may be meant for another table, so one that they do not fit is read without."""
    causes = []
    for own in dict.fromkeys([options, options._replace(image_column=None, label_column=None)]):
        try:
            table = LabelTable(Folder(path.parent), path.name, own, content)
            taken = None, *map(table.column, ("path", *label_table.OWN_COLUMNS))
            if table.header and table.sheet.delimiter and table.column("label") not in taken:
                return table
        except InputError as error:
            causes.append(f"{error} ")
    raise HandfulError(
        f"{''.join(causes[:1])}Labels can be added only to a CSV table with headings over its "
        f"images and its classes, and {path} is none. {remedy}"
    )
