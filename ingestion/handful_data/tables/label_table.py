"""Reads a label table: which images it names, their classes and their groups."""

import itertools
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from handful_data import labels
from handful_data.errors import InputError
from handful_data.files import Files, read_file
from handful_data.terminal import printable_logger
from handful_data.text import counted, tidy
from . import columns
from .box_columns import box_columns
from .checksums import files_by_content, is_checksum
from .columns import IMAGE_HEADINGS, LABEL_HEADINGS, LabelColumns, Layout, heading
from .finder import ImageFinder
from .marked import Marked, marked_in, things_among
from .sheets import Row, Sheet, read_sheets

ANSWER_COLUMNS = "path", "label", "confidence"
"""How the tables of `handful predict` begin."""
SUGGESTION_COLUMNS = "path", "label", "guess", "confidence", "reason"
"""Those of `handful suggest`, whose labels are all a person's."""
FAMILIARITY, UNKNOWN = "familiarity", "unknown"
OWN_COLUMNS = {
    "aside": "set_aside",
    "checksum": "image_checksum",
    "group": "group",
    "drawn": "audit_draw",
    "rejected": "not_label",
    "confirmed": "label_confirmed",
    "boxes": "marked_boxes",
}
"""The headings of the further fields of an `Entry`."""
OF_NO_CLASS = "none"
"""The reason to set an image aside that makes it an example of no class."""
_FIRST_ROWS = 300  # By which the columns are told apart.
_USES_OF_BOXES = "Its boxes count where it is given as --boxes, or as --support beside --regions."

log = printable_logger(__name__)


class TableOptions(NamedTuple):
    """What the user has said of a table. A column is given by its heading, or its number from 1."""

    image_column: str | None = None
    label_column: str | None = None
    encoding: str | None = None
    keep_classes: tuple[str, ...] = ()


class Entry(NamedTuple):
    """What a row says of its image. A field is empty if the table has no column for it."""

    row: Row
    path: str = ""
    label: str = ""
    aside: str = ""
    checksum: str = ""
    group: str = ""
    drawn: str = ""
    """How it was drawn for an audit, if it was."""
    rejected: str = ""
    """The classes that it is not of."""
    confirmed: str = ""
    """Filled in if its label looked wrong, and is right."""
    boxes: str = ""
    """Those that were marked on it in the labelling page."""


class Labelled(NamedTuple):
    """The files that a table labels."""

    classes: dict[str, list[str]]
    groups: dict[str, str]
    of_no_class: Sequence[str] = ()
    drawn: Mapping[str, str] = {}
    marks: Mapping[str, Sequence[Marked]] = {}


class _Reading(NamedTuple):
    sheet: Sheet
    first_rows: list[Row]
    layout: Layout


class LabelTable:
    """A table in which the column of images has been found. Raises InputError if there is none."""

    def __init__(
        self, files: Files, name: str, options: TableOptions, content: bytes | None = None
    ) -> None:
        """`content` is the file's, if it has been read already."""
        self.name, self.where = name, str(files.path / name)
        self._options, self._finder = options, ImageFinder(files, name)
        self.notes: list[str] = []
        """Sentences on the choices that were made in reading it."""
        content = read_file(files, name) if content is None else content
        sheets = read_sheets(content, self.where, options.encoding)
        self.sheet, first, self._layout = self._best_reading(sheets)
        rows, header = [*first, *self.sheet.rows], self._layout.header
        self.header = None if header is None else rows[header]
        if header is None:
            self._body = list(itertools.dropwhile(lambda row: not any(row.cells[1:]), rows))
            width = len(self._body[0].cells) if self._body else 0
            self.titles = [str(column + 1) for column in range(width)]
        else:
            self._body = [row for row in rows[header + 1 :] if row.cells != rows[header].cells]
            self.titles = [tidy(c) or str(n) for n, c in enumerate(rows[header].cells, 1)]
        self._headings = list(map(heading, self.titles))
        self.boxes = box_columns(self.titles, self._body, self._layout.column)
        self._blanked: dict[tuple[int, int], str] = {}
        self._body = list(map(self._without_nulls, self._body))

    @property
    def is_ours(self) -> bool:
        """Whether `handful predict` wrote it, whatever has been corrected since."""
        return set(ANSWER_COLUMNS) <= set(self._headings) and "guess" not in self._headings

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

    def column(self, field: str) -> int | None:
        """The one that holds a field of `Entry`, or else has that heading."""
        if field in ("path", "label"):
            return self._layout.column if field == "path" else self._labels.column
        name = heading(OWN_COLUMNS.get(field, field))
        return self._headings.index(name) if name in self._headings else None

    def pass_over_classes(self) -> None:
        """For a reader that wants only its images, so that no doubt about a class can stop it."""
        self._labels = LabelColumns(lambda row: "")

    def entries(self) -> list[Entry]:
        """One for each row below the header."""
        self._check_image_column()
        for row in self._body if self.sheet.delimiter else ():
            if any(row.cells[len(self.titles) :]):
                remedy = f"Put quotes round a name that contains {self.sheet.delimiter!r}."
                raise self._mistake(row, f"the row has more cells than the first. {remedy}")
        places, entries = list(map(self.column, OWN_COLUMNS)), []
        for row, label in zip(self._body, self._classes(), strict=True):
            path = columns.path_in(row, self._path_columns)
            aside, checksum, group, *others = map(row.cell, places)
            if "\n" in label or ("\n" in path and not checksum):
                raise self._mistake(row, "a name runs over several lines. Is a quote open?")
            own = aside.casefold(), checksum if is_checksum(checksum) else "", tidy(group)
            entries.append(Entry(row, path, label, *own, *others))
        return entries

    def read(self, pile: Iterable[str] = ()) -> Labelled:
        """`pile` has the paths among which a file may be, if it is not where its row says."""
        entries, found = self.entries(), Labelled({}, {})
        self._check_one_class_each(entries)
        said = [entry for entry in entries if entry.label or entry.aside == OF_NO_CLASS]
        by_name = self._by_name([entry for entry in said if not entry.checksum])
        pairs = [*by_name, *self.by_content([entry for entry in said if entry.checksum], pile)]
        pairs.sort(key=lambda pair: pair[0].row.line)
        chosen = dict[str, Entry]()
        for entry, name in (pair for pair in pairs if pair[0].label):
            earlier = chosen.get(name, entry)
            are_copies = entry.checksum and earlier.checksum and entry.path != earlier.path
            if earlier.label != entry.label and not are_copies:
                both = f"{earlier.label!r} and {entry.label!r}"
                hint = f" {_USES_OF_BOXES}" * bool(self.boxes)
                raise self._mistake(entry.row, f"{entry.path} is labelled both {both}.{hint}")
            chosen[name] = entry
        for name, entry in chosen.items():
            found.classes.setdefault(entry.label, []).append(name)
        others = list(dict.fromkeys(name for _, name in pairs if name not in chosen))
        found.groups.update((name, entry.group) for entry, name in pairs if entry.group)
        if left := len(entries) - len(by_name) - sum(bool(entry.checksum) for entry in said):
            self.notes.append(f"Left out of {self.where}, having no class yet: {left} of its rows.")
        if self.boxes:
            titles = ", ".join(self.titles[column] for column in self.boxes.columns)
            self.notes.append(
                f"Taking the labels of {self.where} for those of whole images, whatever the "
                f"columns {titles} say. {_USES_OF_BOXES}"
            )
        if self.is_ours:
            self.notes.append(f"{self.where} has Handful's own answers, except where corrected.")
        for note in dict.fromkeys(self.notes):
            log.warning(note)
        drawn = {name: entry.drawn for entry, name in pairs if entry.drawn}
        marks = {
            name: things_among(marked_in(entry.boxes, f"{self.where}, line {entry.row.line}"))
            for entry, name in pairs
            if entry.boxes
        }
        return found._replace(of_no_class=others, drawn=drawn, marks=marks)

    def _without_nulls(self, row: Row) -> Row:
        """With empty cells in place of a program's word for no value."""
        cells, kept = list(row.cells), self._options.keep_classes
        for column, cell in enumerate(row.cells):
            is_null = labels.is_missing_value(cell) and not labels.is_kept(cell, kept)
            if is_null and (cell.startswith("#") or not self.sheet.is_quoted(row, column)):
                cells[column], self._blanked[row.line, column] = "", cell
        return row._replace(cells=cells)

    def _classes(self) -> list[str]:
        """Each row's, under one spelling. It is empty if the row has none."""
        body, column, kept = self._body, self._labels.column, self._options.keep_classes
        names = [tidy(self._one_choice(row, self._labels.read(row))) for row in body]
        # Only a table with this column has `unknown` as an answer. Elsewhere it is a class.
        no_answer = UNKNOWN if self.is_ours and FAMILIARITY in self._headings else ""
        unlabelled = Counter(cell for (_, at), cell in self._blanked.items() if at == column)
        for place, (row, name) in enumerate(zip(body, names, strict=True)):
            if labels.means_no_label(name) and not (
                labels.is_kept(name, kept) or self._is_meant(row)
            ):
                unlabelled[name] += 1
                names[place] = ""
            elif name == no_answer:
                names[place] = ""
        if self._quotes_all_text:  # Then some programs put them round `NA` too.
            meant = (
                n for n in set(names) if labels.is_missing_value(n) and not labels.is_kept(n, kept)
            )
            text = "Taking {} for a class of {}, as it is in quotes. For no label, empty its cells."
            self.notes += [text.format(name, self.where) for name in sorted(meant)]
        for name, count in unlabelled.items():
            self.notes.append(
                f"Taking {name} for no label, in {counted(count, 'row')} of {self.where}. "
                + labels.how_to_keep(name)
            )
        if respelt := labels.respellings(filter(None, names), kept):
            self.notes.append(labels.joined_note(self.where, respelt))
        return [respelt.get(name, name) for name in names]

    def _is_meant(self, row: Row) -> bool:
        """Whether quotes mark its label as a name. Where all text has them, they mark only `NA`."""
        column = self._labels.column
        if column is None or not self.sheet.is_quoted(row, column):
            return False
        return not (self._quotes_all_text and labels.says_unlabelled(row.cell(column)))

    @cached_property
    def _quotes_all_text(self) -> bool:
        return bool(self.header and self.sheet.is_quoted(self.header, self._layout.column))

    def _check_one_class_each(self, entries: Sequence[Entry]) -> None:
        lists = labels.lists_of_classes({entry.label for entry in entries})
        for row, _, label, _, checksum, *_ in entries if lists else ():
            # A row with a checksum is the page's, on which an image has one class.
            if label in lists and not (
                checksum or labels.is_kept(label, self._options.keep_classes)
            ):
                both = " and ".join(lists[label])
                text = f"an image can have only one class, and {label} is {both}."
                raise self._mistake(row, f"{text} {labels.how_to_keep(label)}")

    @cached_property
    def _path_columns(self) -> list[int]:
        """The column of classes is no part of a path, since a corrected label leaves its folder."""
        column = self._layout.column
        folders = columns.folder_columns(self.titles, self._body, column, self._finder)
        return [*(own for own in folders if own != self._labels.column), column]

    def _by_name(self, entries: Sequence[Entry]) -> list[tuple[Entry, str]]:
        """With their files. Only that of a row of no class may be missing."""
        files = self._files_of([entry for entry in entries if entry.label])
        places = self._finder.settle({own.path: "" for own in entries if own.path not in files})
        files |= {cell: names[0] for cell, names in places.items() if len(names) == 1}
        return [(entry, files[entry.path]) for entry in entries if entry.path in files]

    def by_content(self, entries: Sequence[Entry], pile: Iterable[str]) -> list[tuple[Entry, str]]:
        """With their files. Another image that has taken the place of one is not that image."""
        wanted = {(entry.path, entry.checksum) for entry in entries}
        files = files_by_content(self._finder, self.name, wanted, pile)
        if lost := sorted(wanted - files.keys()):
            self.notes.append(
                f"Left out of {self.where}, as the image that was labelled is gone or has been "
                f"replaced: {counted(len(lost), 'row')}, such as {lost[0][0]}."
            )
        return [(own, name) for own in entries if (name := files.get((own.path, own.checksum)))]

    def _best_reading(self, sheets: Sequence[Sheet]) -> _Reading:
        given, finder = self._options.image_column, self._finder
        names = [heading(given)] if given else IMAGE_HEADINGS
        seen, readings = list[tuple[Sheet, list[Row]]](), list[_Reading]()
        for sheet in sheets:
            rows = columns.without_types(list(itertools.islice(sheet.rows, _FIRST_ROWS)))
            seen.append((sheet, rows))
            if layout := columns.layout_by_heading(rows, names, finder):
                readings.append(_Reading(sheet, rows, layout))
                if layout.found:
                    break
        if not any(one.layout.found for one in readings) and (given or "1").isdigit():
            number = int(given) - 1 if given else None
            for sheet, rows in seen:
                if layout := columns.layout_by_content(rows, finder, number):
                    readings.append(_Reading(sheet, rows, layout))
        if not readings:
            wanted = (
                f"no column {given!r}" if given else "no column that names images in its folder"
            )
            raise InputError(f"{self.where} has {wanted}, with the classes in another beside it.")
        best = max(readings, key=lambda one: one.layout.found)
        if best.sheet.name and len(sheets) > 1:
            self.notes.append(f"Reading only the sheet {best.sheet.name} of {self.where}.")
        return best

    def _check_image_column(self) -> None:
        if self._layout.rivals:
            own = self.titles[self._layout.column]
            others = " or ".join(self.titles[column] for column in self._layout.rivals)
            if self._layout.is_tied:
                question = f"which column has the images, {own} or {others}?"
                raise InputError(f"{self.where}: {question} Give --image-column.")
            self.notes.append(
                f"Taking the images of {self.where} from the column {own}, not from {others}. "
                "To change that, give --image-column."
            )

    @cached_property
    def _labels(self) -> LabelColumns:
        if (given := self._options.label_column) is None:
            image, has_boxes = self._layout.column, bool(self.boxes)
            found = columns.label_columns(self.titles, self._body, image, self.where, has_boxes)
            self.notes += [found.note] if found.note else []
            return found
        numbers = [str(column + 1) for column in range(len(self.titles))]
        for names, name in (
            (self.titles, given),
            (self._headings, heading(given)),
            (numbers, given),
        ):
            with suppress(ValueError):
                return LabelColumns.at(names.index(name))
        raise InputError(f"{self.where} has no column {given!r}, only {', '.join(self.titles)}.")

    def _one_choice(self, row: Row, cell: str) -> str:
        """Label Studio writes JSON where its form allows several choices."""
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            if cell.startswith('{"choices"'):
                if len(choices := json.loads(cell)["choices"]) > 1:
                    raise self._mistake(row, "an image can have only one class, and this has more.")
                return "".join(choices)
        return cell

    def _files_of(self, labelled: Sequence[Entry]) -> dict[str, str]:
        """The file that each cell names."""
        finder = self._finder
        found = finder.settle({entry.path: entry.label for entry in labelled})
        for row, cell, *_ in labelled:
            if not cell:
                raise self._mistake(row, "the row has no file name.")
            if not (names := found[cell]):
                more = sum(not own for own in found.values()) - 1
                rest = f", nor are there {more} of the others" * bool(more)
                raise self._mistake(row, f"there is no image {cell}{rest}.")
            if len(names) > 1:
                both = " or ".join(str(finder.files.path / name) for name in names[:2])
                raise self._mistake(row, f"{cell} could be {both}. Write its whole path.")
        files = {cell: names[0] for cell, names in found.items()}
        for cell, name in files.items():
            if others := [other for other in finder.candidates(cell) if other != name]:
                self.notes.append(
                    f"Several files fit some names in {self.where}. Taking those like {name}, not "
                    f"{others[0]}. To change that, write their whole paths."
                )
                return files
        moved = (cell for cell, name in files.items() if finder.has_moved(cell, name))
        if cell := next(moved, ""):
            self.notes.append(
                f"Finding the images of {self.where} by name: {cell} is {files[cell]}."
            )
        return files

    def _mistake(self, row: Row, text: str) -> InputError:
        return InputError(f"{self.where}, line {row.line}: {text}")
