"""The cells of a CSV file or a workbook, as text."""

import csv
import io
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...errors import InputError
from ..text import decode_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
_DELIMITERS = ",;\t| "
_FORMULA = r"'*\s*[=+\-@]"


class Row(NamedTuple):
    """A row that is not empty, and its number as an editor shows it."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


class Sheet(NamedTuple):
    """One way to read a file: a sheet of a workbook, or text split at one delimiter."""

    rows: Iterator[Row]
    delimiter: str | None = None
    name: str | None = None


def as_cell(value: object) -> str:
    """Valid text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    text = os.fsencode(str(value)).decode(errors="backslashreplace").replace("\r", " ")
    return f"'{text}" if re.match(_FORMULA, text) else text


def read_sheets(raw: bytes, where: str, encoding: str | None) -> list[Sheet]:
    if raw.startswith(b"PK\3\4"):
        return _workbook(raw, where)
    text = decode_text(raw, where, encoding)
    return [Sheet(_rows(text, delimiter, where), delimiter) for delimiter in _DELIMITERS]


def _rows(text: str, delimiter: str, where: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(row := list(map(cell_text, cells))):
                yield Row(reader.line_num, row)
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
