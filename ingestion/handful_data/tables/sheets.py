"""Reads the cells of a CSV file or a workbook as text, and writes CSV."""

import codecs
import csv
import io
import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from handful_data.errors import InputError
from handful_data.labels import means_no_label
from handful_data.text import decode_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_DELIMITERS = ",;\t| "
_MOST_ROWS = 1 << 20
_FORMULA = r"'*\s*[=+\-@]"


class Row(NamedTuple):
    """A row that is not empty, and its number as an editor shows it."""

    line: int
    cells: list[str]
    start: int = 0
    """How many lines of text come before it. A quoted cell may run over several."""

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Sheet(NamedTuple):
    """One way to read a file: a sheet of a workbook, or text split at one delimiter."""

    rows: Iterator[Row]
    delimiter: str | None = None
    name: str | None = None
    lines: Sequence[str] = ()
    """Of the text, with their endings."""
    is_plain: bool = True
    """Whether it will be read as UTF-8 although it has no byte-order mark."""

    def is_quoted(self, row: Row, column: int) -> bool:
        lines = self.lines[row.start : row.line]
        if self.delimiter is None or not any(f'"{row.cell(column)}"' in line for line in lines):
            return False
        return isinstance(cells_in(lines, self.delimiter)[column], Quoted)


class Quoted(str):
    """A cell that is in quotes, though it has no delimiter: `"NA"` is text, and `NA` is not."""


def as_cell(value: object) -> str:
    """Valid text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    text = os.fsencode(str(value)).decode(errors="backslashreplace").replace("\r", " ")
    text = f"'{text}" if re.match(_FORMULA, text) else text
    return Quoted(text) if means_no_label(text) else text


def read_sheets(raw: bytes, where: str, encoding: str | None) -> list[Sheet]:
    if raw.startswith(b"PK\3\4"):
        return _workbook(raw, where)
    text = decode_text(raw, where, encoding)
    if not text.strip():
        raise InputError(f"{where} is empty.")
    lines = io.StringIO(text, newline="").readlines()
    is_plain = text.encode() == raw and not encoding
    return [Sheet(_rows(lines, own, where), own, None, lines, is_plain) for own in _DELIMITERS]


def write_rows(stream: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """As CSV, in which a spreadsheet will run no cell."""
    for row in rows:
        stream.write(line_of(map(as_cell, row)))


def as_workbook(rows: Iterable[Sequence[str]], figures: tuple[str, ...]) -> bytes:
    """Cells as `as_cell` gives them. Those under a heading that starts as `figures` are numbers."""
    from openpyxl import Workbook  # Slow to import.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    header, *body = rows
    if len(body) >= _MOST_ROWS:
        raise InputError(f"A workbook has room for {_MOST_ROWS:,} rows. Write a .csv instead.")

    def value(title: str, cell: str) -> str | float | None:
        if cell and title.startswith(figures) and math.isfinite(float(cell)):
            return float(cell)
        return ILLEGAL_CHARACTERS_RE.sub(" ", cell) or None

    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in [header, *(map(value, header, row) for row in body)]:
        sheet.append(list(row))
    book.save(content := io.BytesIO())
    return content.getvalue()


def line_of(cells: Iterable[str], delimiter: str = ",", ending: str = "\n") -> str:
    def written(cell: str) -> str:
        is_bare = not isinstance(cell, Quoted) and set(cell).isdisjoint(f'{delimiter}"\r\n')
        return cell if is_bare else '"' + cell.replace('"', '""') + '"'

    return delimiter.join(map(written, cells)) + ending


def cells_in(lines: Sequence[str], delimiter: str) -> list[str]:
    """Of one row, as they are written. The `csv` module does not say which are `Quoted`."""
    cells, text = next(reader_of(lines, delimiter), list[str]()), "".join(lines)

    def is_quoted(column: int, cell: str) -> bool:
        changed = io.StringIO(text.replace(f'"{cell}"', f'"{cell}."'), newline="")
        return bool(next(reader_of(changed, delimiter))[column] != cell)

    quoted = {
        n for n, cell in enumerate(cells) if cell and f'"{cell}"' in text and is_quoted(n, cell)
    }
    return [Quoted(cell) if n in quoted else cell for n, cell in enumerate(cells)]


def marked_for_excel(content: bytes) -> bytes:
    """Excel reads UTF-8 only after a byte-order mark. ASCII needs none, which spares scripts."""
    is_clear = content.isascii() or content.startswith(codecs.BOM_UTF8)
    return content if is_clear else codecs.BOM_UTF8 + content


def reader_of(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(lines: Sequence[str], delimiter: str, where: str) -> Iterator[Row]:
    reader, start = reader_of(lines, delimiter), 0
    try:
        for cells in reader:
            if any(row := list(map(cell_text, cells))):
                yield Row(reader.line_num, row, start)
            start = reader.line_num
    except csv.Error as error:
        raise InputError(f"{where}, line {reader.line_num}: {error}. Is a quote open?") from error


def _workbook(raw: bytes, where: str) -> list[Sheet]:
    from openpyxl import load_workbook  # Slow to import.

    sheets = []
    try:
        with warnings.catch_warnings(action="ignore"):  # Of styles and the like, which we ignore.
            for sheet in load_workbook(io.BytesIO(raw), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs record them wrongly.
                cells = (list(map(cell_text, row)) for row in sheet.iter_rows(values_only=True))
                rows = [Row(line, row) for line, row in enumerate(cells, 1) if any(row)]
                sheets.append(Sheet(iter(rows), name=sheet.title))
    except Exception as error:  # It raises many unrelated types on damaged files.
        raise InputError(f"{where} is not a readable workbook ({error}).") from error
    return sheets


def cell_text(value: Any) -> str:
    """What a cell says, without the apostrophe that `as_cell` adds."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value).replace("\0", " ").strip()
    return text[1:] if re.match(f"'{_FORMULA}", text) else text
