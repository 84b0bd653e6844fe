"""Decides which columns of a label table hold the images, and which the classes."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from handful_data.errors import InputError
from handful_data.images.formats import has_image_suffix, is_image
from handful_data.text import tidy
from .finder import ImageFinder, path_within
from .sheets import Row

# Each in order of precedence, in the form that `heading` gives.
IMAGE_HEADINGS = "filename", "path", "file", "filepath", "image", "imagepath"
LABEL_HEADINGS = "label", "class", "classname", "category", "labels", "choice", "target"
_IMAGE_WORDS = re.compile("^(?!.*(mask|thumb|nearest)).*(image|img|photo|picture|file|path)")
_NOT_LABELS = {"group", "split", "set", "subset", "usage", "fold", "confidence", "width", "height"}
# Label Studio's, and our own.
_NOT_LABELS |= {"id", "annotator", "annotationid", "createdat", "updatedat", "leadtime"}
_NOT_LABELS |= {"familiarity", "setaside", "imagechecksum", "auditdraw", "notlabel"}
_NOT_LABELS |= {"labelconfirmed", "markedboxes"}
_TICKS = dict.fromkeys(("true", "yes", "x"), True)
_TICKS |= dict.fromkeys(("false", "no", ""), False)
_TITLE_ROWS, _SAMPLED_ROWS = 20, 100
_FIGURE = re.compile(r"[-+\d.,eE%]*")
_FOLDER_WORDS = re.compile(".*(folder|dir|directory|path)(name)?$")
_TYPE = re.compile(
    r"\[.*\]|<.*>|\(.*\)|:?-+:?|(u?int(eger)?|float|double|dbl|real|num(ber|eric)?|str(ing)?|chr"
    r"|text|(var)?char(acter)?|bool(ean)?|logical|factor|fct|categor(y|ical)|object|discrete"
    r"|continuous|date(time)?|time(stamp)?)\d*(\(\d+\))?",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """Where a table's header and images are."""

    header: int | None
    """Its place among the rows. None if there is no header."""
    column: int
    found: int
    """How many distinct images the column's first rows name."""
    rivals: Sequence[int] = ()
    """Other columns that name as many other images."""
    is_tied: bool = False
    """Whether one of those is as likely to be meant."""


def heading(cell: str) -> str:
    return re.sub(r"[\s_-]+", "", tidy(cell)).casefold()


def without_types(rows: Sequence[Row]) -> list[Row]:
    """Less a second header row, which gives each column's type or unit."""

    def gives_types(above: Row, row: Row) -> bool:
        cells = list(filter(None, row.cells))
        is_below_header = sum(map(bool, above.cells)) >= len(cells) > 1
        return is_below_header and all(map(_TYPE.fullmatch, cells))

    types = [row for above, row in pairwise(rows[:_TITLE_ROWS]) if gives_types(above, row)]
    return [row for row in rows if row not in types]


def layout_by_heading(
    rows: Sequence[Row], names: Sequence[str], finder: ImageFinder
) -> Layout | None:
    """By the first of the `names` that heads a column, preferring one that does name images."""
    for place, row in enumerate(rows[:_TITLE_ROWS]):
        headings = list(map(heading, row.cells))
        columns = [headings.index(name) for name in names if name in headings]
        if columns and sum(map(bool, headings)) > 1:
            layouts = [
                Layout(place, c, len(_images(rows[place + 1 :], c, finder))) for c in columns
            ]
            return next((layout for layout in layouts if layout.found), layouts[0])
    return None


def layout_by_content(
    rows: Sequence[Row], finder: ImageFinder, column: int | None = None
) -> Layout | None:
    """By the column, or that `column`, whose cells name the most images."""
    width = max((len(row.cells) for row in rows), default=0)
    named = {c: _images(rows, c, finder) for c in range(width) if column in (None, c)}
    most = max(map(len, named.values()), default=0)
    if width < 2 or not most:
        return None
    full = [c for c, images in named.items() if len(images) > most * 0.9]

    def layout(column: int) -> Layout:
        first = next(n for n, row in enumerate(rows) if finder.candidates(row.cell(column)))
        # Between the header and the first image that exists may be some that do not.
        headers = [
            place
            for place, row in enumerate(rows[:first])
            if any(row.cells[1:]) and not _is_data(row, column, rows[first:])
        ]
        rivals = [other for other in full if named[other] != named[column]]
        return Layout(headers[-1] if headers else None, column, len(named[column]), rivals)

    def rank(own: Layout) -> tuple[bool, bool]:
        title = "" if own.header is None else heading(rows[own.header].cell(own.column))
        return not rows[-1].cell(own.column).isdigit(), bool(_IMAGE_WORDS.match(title))

    best, *others = sorted(map(layout, full), key=rank, reverse=True)
    tied = (rank(other) == rank(best) for other in others if other.column in best.rivals)
    return best._replace(is_tied=any(tied))


def _is_data(row: Row, column: int, below: Sequence[Row]) -> bool:
    """Whether it has something like a file's name or id, or a value that rows `below` have too."""
    if has_image_suffix(row.cell(column)) or re.search(r"\d", row.cell(column)):
        return True
    others = (other.cells for other in below if other.cells != row.cells)
    return any(a and a == b for cells in others for a, b in zip(row.cells, cells, strict=False))


def _images(rows: Sequence[Row], column: int, finder: ImageFinder) -> set[str]:
    named = (names[0] for row in rows if (names := finder.candidates(row.cell(column))))
    return {name for name in named if is_image(finder.files, name)}


def folder_columns(
    titles: Sequence[str], body: Sequence[Row], image_column: int, finder: ImageFinder
) -> list[int]:
    """The columns that say, outermost first, which folder a row's file is in.

    Unless its heading says so, a column is one only where the files' names are not enough.
    """
    rows = [row for row in body if row.cell(image_column)]
    are_reused = len({row.cell(image_column) for row in rows}) < len(rows)
    rows, found = rows[:: 1 + len(rows) // _SAMPLED_ROWS], list[int]()

    def gain(column: int) -> int:
        """How many files the column tells more of the place of."""
        paths = ((path_in(row, [*found, image_column]), row.cell(column)) for row in rows)
        return sum(finder.fit(path_within(own, path)) > finder.fit(path) for path, own in paths)

    in_doubt = are_reused or any(len(finder.candidates(r.cell(image_column))) != 1 for r in rows)
    others = [c for c, title in enumerate(titles) if in_doubt or names_folders(title)]
    while others := [c for c in others if c not in (image_column, *found)]:
        best = max(others, key=gain)
        if 2 * gain(best) <= sum(bool(row.cell(best)) for row in rows):
            break
        found.insert(0, best)
    return found


def names_folders(title: str) -> bool:
    return bool(_FOLDER_WORDS.match(heading(title)))


def path_in(row: Row, columns: Sequence[int]) -> str:
    """What these columns say together. A last cell that has folders of its own needs no more."""
    path = row.cell(columns[-1])
    if path and not re.search(r"[/\\]", path):
        for column in reversed(columns[:-1]):
            path = path_within(row.cell(column), path)
    return path


class LabelColumns(NamedTuple):
    """How to read a row's class, and what to tell the user of the choice."""

    read: Callable[[Row], str]
    column: int | None = None
    """Unless several are read."""
    note: str | None = None

    @classmethod
    def at(cls, column: int, note: str | None = None) -> "LabelColumns":
        return cls(lambda row: row.cell(column), column, note)


def label_columns(
    titles: Sequence[str],
    body: Sequence[Row],
    image_column: int,
    where: str,
    has_boxes: bool = False,
) -> LabelColumns:
    """The plainly best reading of a table whose label column was not given.

    `titles` are the headings as written, or the columns' numbers if there is no header. A table
    that `has_boxes` need have no classes.
    """
    headings = list(map(heading, titles))
    cells = {c: [tidy(r.cell(c)) for r in body] for c in range(len(titles)) if c != image_column}
    not_labels = _NOT_LABELS | {"reason"} if "auditdraw" in headings else _NOT_LABELS
    others = [c for c in cells if headings[c] not in not_labels and any(cells[c])]
    others = [c for c in others if not names_folders(titles[c])] or others
    if has_boxes:  # Beside them are scores, areas and counts.
        others = [c for c in others if not all(map(_FIGURE.fullmatch, cells[c]))]
    ticked = [c for c in others if None not in map(_is_ticked, cells[c])]
    known = [headings.index(name) for name in LABEL_HEADINGS if name in headings]
    known = [column for column in known if column in cells]
    if has_boxes and not (known or others):
        return LabelColumns(lambda row: "")
    if headings[image_column] == "filename" and "CATEGORY" in titles:  # As in Meta-Album.
        return LabelColumns.at(titles.index("CATEGORY"))
    if not known and _is_one_hot(body, ticked) and not titles[0].isdigit():
        for column in (column for column in others if column not in ticked):
            _check_is_no_class(body, column, ticked, titles, where)
        return LabelColumns(lambda row: _ticked_title(row, ticked, titles, where))
    possible = known or others
    likely = [column for column in possible if _makes_classes(cells[column])] or possible
    if not known:  # Numbers beside the names that they stand for leave no doubt.
        likely.sort(key=lambda column: "".join(cells[column]).isdigit())
        if not likely or len({_partition(cells[column]) for column in likely}) > 1:
            choices = ", ".join(titles[column] for column in likely or cells)
            raise InputError(
                f"{where}: which column has the classes? Give --label-column: {choices}."
            )
    note = None
    if rivals := [titles[column] for column in possible if column != likely[0]]:
        note = (
            f"Taking the classes of {where} from the column {titles[likely[0]]}, not from "
            f"{' or '.join(rivals)}. To change that, give --label-column."
        )
    return LabelColumns.at(likely[0], note)


def _makes_classes(cells: Sequence[str]) -> bool:
    """Whether a column has several values, and repeats them."""
    filled = list(filter(None, cells))
    return 1 < len(set(filled)) <= 0.75 * len(filled)


def _partition(cells: Sequence[str]) -> tuple[int, ...]:
    numbers: dict[str, int] = {}
    return tuple(numbers.setdefault(cell, len(numbers)) for cell in cells)


def _is_ticked(cell: str) -> bool | None:
    """None if it is neither a tick nor the lack of one."""
    with suppress(ValueError):
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    return _TICKS.get(tidy(cell).casefold())


def _ticks(row: Row, columns: Sequence[int]) -> list[int]:
    return [column for column in columns if _is_ticked(row.cell(column))]


def _is_one_hot(body: Sequence[Row], columns: Sequence[int]) -> bool:
    ticks = [own for row in body if (own := _ticks(row, columns))]
    single = [own[0] for own in ticks if len(own) == 1]
    return len(set(single)) > 1 and len(single) > len(ticks) / 2


def _check_is_no_class(
    body: Sequence[Row], column: int, ticked: Sequence[int], titles: Sequence[str], where: str
) -> None:
    """A column that ticks the rows which the others leave is one of them, despite a stray cell."""
    own = [row for row in body if _is_ticked(row.cell(column))]
    has_zeros = any(row.cell(column) and _is_ticked(row.cell(column)) is False for row in body)
    if own and has_zeros and not any(_ticks(row, ticked) for row in own):
        stray = next(row for row in body if _is_ticked(row.cell(column)) is None)
        cell = f"{titles[column]} is {stray.cell(column)!r}"
        raise InputError(f"{where}, line {stray.line}: {cell}, and must be 0 or 1.")


def _ticked_title(row: Row, columns: Sequence[int], titles: Sequence[str], where: str) -> str:
    ticked = [titles[column] for column in _ticks(row, columns)]
    if len(ticked) > 1:
        raise InputError(
            f"{where}, line {row.line}: the image is both {ticked[0]!r} and {ticked[1]!r}, and it "
            "can have only one class. To use one column alone, give --label-column."
        )
    return "".join(ticked)
