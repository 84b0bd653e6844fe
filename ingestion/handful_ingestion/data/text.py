"""Readers for the text files of a dataset, as editors and spreadsheets save them."""

import codecs
import csv
import io
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import InputError

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
_GROUP = "group"
_ODD_SPACES = str.maketrans("\xa0\u202f\0", "   ")


class LabelRow(NamedTuple):
    """One row of a label table. `group` is empty unless a column of that name fills it."""

    line: int
    file_name: str
    class_name: str
    group: str


def decode_text(raw: bytes) -> str:
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return raw.decode("utf-16", errors="replace")
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", errors="replace")


def tidy(name: str) -> str:
    """Normalise a name: macOS stores accents decomposed, and pasted text brings odd spaces."""
    return unicodedata.normalize("NFC", name.translate(_ODD_SPACES).strip())


def read_json_object(raw: bytes, where: str) -> dict[str, Any]:
    try:
        value = json.loads(decode_text(raw))
    except json.JSONDecodeError as error:
        raise InputError(f"{where}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    if not isinstance(value, dict):
        raise InputError(f"{where} must hold a JSON object.")
    return value


def read_label_table(
    raw: bytes, where: str, image_columns: Sequence[str], class_columns: Sequence[str]
) -> list[LabelRow]:
    """Return the rows below the header. Every cell stays text.

    Of the headings given for a column, the first that the table has is used.
    """
    text = decode_text(raw)
    for delimiter in _DELIMITERS:
        rows = _rows(text, delimiter, where)
        for place, (_, cells) in enumerate(rows[:_TITLE_ROWS]):
            headings = [_heading(cell) for cell in cells]
            found = [
                [headings.index(_heading(name)) for name in names if _heading(name) in headings]
                for names in (image_columns, class_columns)
            ]
            if all(found):
                columns = [places[0] for places in found]
                columns.append([*headings, _GROUP].index(_GROUP))  # Past the end, if it has none.
                body = [row for row in rows[place + 1 :] if row[1] != cells]
                for line, row in body:
                    if any(row[len(cells) :]):
                        raise InputError(
                            f"{where}, line {line}: the row has more cells than the header. "
                            f"Put quotes round a name that contains {delimiter!r}."
                        )
                return [_labelled(line, row, columns, where) for line, row in body]
    images, classes = (" or ".join(names[:2]) for names in (image_columns, class_columns))
    raise InputError(f"{where} has no header with the columns {images}, and {classes}.")


def _heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "", cell).casefold()


def _rows(text: str, delimiter: str, where: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{where}, line {reader.line_num}: {error}.") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _labelled(line: int, cells: list[str], columns: list[int], where: str) -> LabelRow:
    file_name, class_name, group = (cells[at] if at < len(cells) else "" for at in columns)
    if not file_name or not class_name:
        missing = "class" if file_name else "file name"
        raise InputError(f"{where}, line {line}: the row has no {missing}.")
    if "\n" in file_name + class_name:
        raise InputError(f"{where}, line {line}: a name runs over several lines. Is a quote open?")
    return LabelRow(line, file_name.replace("\\", "/").removeprefix("./"), class_name, group)
