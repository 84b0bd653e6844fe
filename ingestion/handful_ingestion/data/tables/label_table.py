"""Reads a label table: which images it names, their classes and their groups."""

import itertools
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...errors import InputError
from ...terminal import printable_logger
from ..files import Files, read_file
from ..text import tidy
from .columns import (
    IMAGE_HEADINGS,
    LABEL_HEADINGS,
    Layout,
    heading,
    label_columns,
    layout_by_content,
    layout_by_heading,
)
from .finder import ImageFinder
from .sheets import Row, Sheet, read_sheets

ANSWER_COLUMNS = "path", "label", "confidence"
"""How the tables of `handful predict` begin."""
SUGGESTION_COLUMNS = "path", "label", "guess", "confidence", "reason"
"""Those of `handful suggest`, whose labels are all a person's."""
FAMILIARITY, UNKNOWN = "familiarity", "unknown"
_FIRST_ROWS = 300  # By which the columns are told apart.

log = printable_logger(__name__)


class TableOptions(NamedTuple):
    """What the user has said of a table. A column is given by its heading, or its number from 1."""

    image_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None


def has_answers(headings: Sequence[str]) -> bool:
    """Whether these head a table of `handful predict`."""
    return set(ANSWER_COLUMNS) <= set(headings) and "guess" not in headings


class _Reading(NamedTuple):
    sheet: Sheet
    first_rows: list[Row]
    layout: Layout


class LabelTable:
    """A table in which the column of images has been found. Raises InputError if there is none."""

    def __init__(self, files: Files, name: str, options: TableOptions) -> None:
        self.name, self.where = name, str(files.path / name)
        self._options, self._finder = options, ImageFinder(files, name)
        self._notes: list[str] = []
        sheets = read_sheets(read_file(files, name), self.where, options.encoding)
        self._sheet, first, self._layout = self._best_reading(sheets)
        rows, header = [*first, *self._sheet.rows], self._layout.header
        if header is None:
            self._body = list(itertools.dropwhile(lambda row: not any(row.cells[1:]), rows))
            width = len(self._body[0].cells) if self._body else 0
            self._titles = [str(column + 1) for column in range(width)]
        else:
            self._body = [row for row in rows[header + 1 :] if row.cells != rows[header].cells]
            self._titles = [tidy(c) or str(n) for n, c in enumerate(rows[header].cells, 1)]
        self._headings = list(map(heading, self._titles))

    @property
    def is_ours(self) -> bool:
        """Whether `handful predict` wrote it, whatever has been corrected since."""
        return has_answers(self._headings)

    @property
    def has_label_heading(self) -> bool:
        return bool(self._options.label_column or set(LABEL_HEADINGS) & set(self._headings))

    @property
    def has_image_heading(self) -> bool:
        return bool(self._options.image_column or set(IMAGE_HEADINGS) & set(self._headings))

    def count_images(self) -> int:
        """How many images it names, or 0 if most of its rows name none, as in a README."""
        cells = {row.cell(self._layout.column) for row in self._body}
        count = sum(bool(self._finder.candidates(cell)) for cell in cells)
        return count if self.has_image_heading or count > max(1, len(cells) / 2) else 0

    def read(self) -> tuple[dict[str, list[str]], dict[str, str]]:
        """Each class's files, and each file's group if it has one."""
        labelled = self._labelled_rows()
        files = self._files_of(labelled)
        group = self._headings.index("group") if "group" in self._headings else None
        labels, groups, classes = dict[str, str](), dict[str, str](), dict[str, list[str]]()
        for row, label in labelled:
            name = files[cell := row.cell(self._layout.column)]
            if labels.setdefault(name, label) != label:
                raise self._mistake(row, f"{cell} is labelled both {labels[name]!r} and {label!r}.")
            if row.cell(group):
                groups[name] = tidy(row.cell(group))
        for name, label in labels.items():
            classes.setdefault(label, []).append(name)
        for note in self._notes:
            log.warning(note)
        return classes, groups

    def _best_reading(self, sheets: Sequence[Sheet]) -> _Reading:
        given, finder = self._options.image_column, self._finder
        names = [heading(given)] if given else IMAGE_HEADINGS
        seen, readings = list[tuple[Sheet, list[Row]]](), list[_Reading]()
        for sheet in sheets:
            seen.append((sheet, rows := list(itertools.islice(sheet.rows, _FIRST_ROWS))))
            if layout := layout_by_heading(rows, names, finder):
                readings.append(_Reading(sheet, rows, layout))
                if layout.found:
                    break
        if not any(one.layout.found for one in readings) and (given or "1").isdigit():
            for sheet, rows in seen:
                if layout := layout_by_content(rows, finder, int(given) - 1 if given else None):
                    readings.append(_Reading(sheet, rows, layout))
        if not readings:
            wanted = (
                f"no column {given!r}" if given else "no column that names images in its folder"
            )
            raise InputError(f"{self.where} has {wanted}, with the classes in another beside it.")
        best = max(readings, key=lambda one: one.layout.found)
        if best.sheet.name and len(sheets) > 1:
            self._notes.append(f"Reading only the sheet {best.sheet.name} of {self.where}.")
        return best

    def _labelled_rows(self) -> list[tuple[Row, str]]:
        self._check_image_column()
        for row in self._body if self._sheet.delimiter else ():
            if any(row.cells[len(self._titles) :]):
                remedy = f"Put quotes round a name that contains {self._sheet.delimiter!r}."
                raise self._mistake(row, f"the row has more cells than the first. {remedy}")
        read, labelled = self._label_reader(), []
        # Only a table with this column has `unknown` as an answer. Elsewhere it is a class.
        no_class = ("", UNKNOWN) if self.is_ours and FAMILIARITY in self._headings else ("",)
        for row in self._body:
            cell, label = row.cell(self._layout.column), tidy(self._one_choice(row, read(row)))
            if "\n" in cell + label:
                raise self._mistake(row, "a name runs over several lines. Is a quote open?")
            if label not in no_class:
                if not cell:
                    raise self._mistake(row, "the row has no file name.")
                labelled.append((row, label))
        if left := len(self._body) - len(labelled):
            self._notes.append(
                f"Left out of {self.where}, having no class yet: {left} of its rows."
            )
        if self.is_ours:
            self._notes.append(f"{self.where} has Handful's own answers, except where corrected.")
        return labelled

    def _check_image_column(self) -> None:
        if self._layout.rivals:
            own = self._titles[self._layout.column]
            others = " or ".join(self._titles[column] for column in self._layout.rivals)
            if self._layout.is_tied:
                question = f"which column has the images, {own} or {others}?"
                raise InputError(f"{self.where}: {question} Give --image-column.")
            self._notes.append(
                f"Taking the images of {self.where} from the column {own}, not from {others}. "
                "To change that, give --image-column."
            )

    def _label_reader(self) -> Callable[[Row], str]:
        if (given := self._options.label_column) is None:
            read, note = label_columns(self._titles, self._body, self._layout.column, self.where)
            self._notes += [note] if note else []
            return read
        numbers = [str(column + 1) for column in range(len(self._titles))]
        for names, name in (
            (self._titles, given),
            (self._headings, heading(given)),
            (numbers, given),
        ):
            with suppress(ValueError):
                column = names.index(name)
                return lambda row: row.cell(column)
        raise InputError(f"{self.where} has no column {given!r}, only {', '.join(self._titles)}.")

    def _one_choice(self, row: Row, cell: str) -> str:
        """Label Studio writes JSON where its form allows several choices."""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            if cell.startswith('{"choices"'):
                if len(choices := json.loads(cell)["choices"]) > 1:
                    raise self._mistake(row, "an image can have only one class, and this has more.")
                return "".join(choices)
        return cell

    def _files_of(self, labelled: Sequence[tuple[Row, str]]) -> dict[str, str]:
        """The file that each cell names."""
        column, finder = self._layout.column, self._finder
        found = finder.settle({row.cell(column): label for row, label in labelled})
        for row, _ in labelled:
            names = found[cell := row.cell(column)]
            if not names:
                more = sum(not own for own in found.values()) - 1
                rest = f", nor are there {more} of the others" * bool(more)
                raise self._mistake(row, f"there is no image {cell}{rest}.")
            if len(names) > 1:
                both = " or ".join(str(finder.files.path / name) for name in names[:2])
                raise self._mistake(row, f"{cell} could be {both}. Write its whole path.")
        files = {cell: names[0] for cell, names in found.items()}
        for cell, name in files.items():
            if others := [other for other in finder.candidates(cell) if other != name]:
                self._notes.append(
                    f"Several files fit some names in {self.where}. Taking those like {name}, not "
                    f"{others[0]}. To change that, write their whole paths."
                )
                return files
        moved = (cell for cell, name in files.items() if finder.has_moved(cell, name))
        if cell := next(moved, ""):
            self._notes.append(
                f"Finding the images of {self.where} by name: {cell} is {files[cell]}."
            )
        return files

    def _mistake(self, row: Row, text: str) -> InputError:
        return InputError(f"{self.where}, line {row.line}: {text}")
