"""Decides which columns of a label table hold the images, and which the classes."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from handful_data.errors import InputError
from handful_data.images.reading import has_image_suffix, is_image
from handful_data.text import tidy
from .finder import ImageFinder
from .sheets import Row

# Each in order of precedence, in the form that `heading` gives.
IMAGE_HEADINGS = "filename", "path", "file", "filepath", "image", "imagepath"
LABEL_HEADINGS = "label", "class", "classname", "category", "labels", "choice", "target"
_IMAGE_WORDS = re.compile("^(?!.*(mask|thumb|nearest)).*(image|img|photo|picture|file|path)")
_NOT_LABELS = {"group", "split", "set", "subset", "usage", "fold", "confidence", "width", "height"}
# Label Studio's, and our own.
_NOT_LABELS |= {"id", "annotator", "annotationid", "createdat", "updatedat", "leadtime"}
_NOT_LABELS |= {"familiarity", "setaside", "imagechecksum", "auditdraw", "notlabel"}
_NOT_LABELS |= {"labelconfirmed"}
_TICKS = dict.fromkeys(("true", "yes", "x"), True)
_TICKS |= dict.fromkeys(("false", "no", ""), False)
_TITLE_ROWS = 20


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
    titles: Sequence[str], body: Sequence[Row], image_column: int, where: str
) -> LabelColumns:
    """The plainly best reading of a table whose label column was not given.

    `titles` are the headings as written, or the columns' numbers if there is no header.
    """
    headings = list(map(heading, titles))
    cells = {c: [tidy(r.cell(c)) for r in body] for c in range(len(titles)) if c != image_column}
    not_labels = _NOT_LABELS | {"reason"} if "auditdraw" in headings else _NOT_LABELS
    others = [c for c in cells if headings[c] not in not_labels and any(cells[c])]
    ticked = [c for c in others if None not in map(_is_ticked, cells[c])]
    known = [headings.index(name) for name in LABEL_HEADINGS if name in headings]
    known = [column for column in known if column in cells]
    if headings[image_column] == "filename" and "CATEGORY" in titles:  # As in Meta-Album.
        return LabelColumns.at(titles.index("CATEGORY"))
    if not known and _is_one_hot(body, ticked) and not titles[0].isdigit():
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


def _ticked_title(row: Row, columns: Sequence[int], titles: Sequence[str], where: str) -> str:
    ticked = [titles[column] for column in _ticks(row, columns)]
    if len(ticked) > 1:
        raise InputError(
            f"{where}, line {row.line}: the image is both {ticked[0]!r} and {ticked[1]!r}, and it "
            "can have only one class. To use one column alone, give --label-column."
        )
    return "".join(ticked)
