"""A table with a row for each box or point, in pixels."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from handful_data.errors import InputError
from handful_data.files import Files
from handful_data.tables.box_columns import BoxColumns
from handful_data.tables.label_table import LabelTable
from handful_data.tables.sheets import Row
from handful_data.terminal import printable_logger
from handful_data.text import number_in
from .box import Box, Boxed
from .listed import BoxFile, ListedBox, ListedImage, NoBoxesError, declared_size

FORMAT = "table"
COLUMNS = "path", "label", "x", "y", "width", "height", "confidence"
CONFIDENCE_HEADINGS = "confidence", "conf", "score"
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
_DECIMAL_COMMA = re.compile(r"[^,]*,\d+\s*%?")

log = printable_logger(__name__)


def read_table(files: Files, table: LabelTable) -> BoxFile:
    """A row with no box lists its image, which may so have none."""
    if (layout := table.boxes) is None:
        raise NoBoxesError(
            f"{table.where} has no columns for a box. They are x, y, width, height; or xmin, ymin, "
            "xmax, ymax; or x and y alone for points."
        )
    if layout.lone_size is not None:
        title = table.titles[layout.lone_size]
        raise InputError(f"{table.where} has the column {title}: a box needs a width and a height.")
    entries, images = table.entries(), dict[str, ListedImage]()
    numbers = _Numbers(table, layout, [entry.row for entry in entries])
    for entry in entries:
        where = f"{table.where}, line {entry.row.line}"
        if not entry.path:
            raise InputError(f"{where}: the row has no file name.")
        image = images.setdefault(entry.path, ListedImage(where, [entry.path]))
        if extent := numbers.extent(entry.row, where):
            box = Box(*extent, entry.label or None, numbers.confidence(entry.row, where))
            image.boxes.append(ListedBox(where, box, entry.row))
            image.size = numbers.image_size(entry.row, box)
    boxes = [one.box for image in images.values() for one in image.boxes]
    # With `x` and `width`, fractions may as well be of a centre, so they are refused later.
    in_fractions = layout.kind != "corner" and bool(boxes) and all(map(is_within_one, boxes))
    if in_fractions:
        table.notes.append(f"Taking the numbers of {table.where} for fractions of each image.")
    for note in dict.fromkeys(table.notes):
        log.warning(note)
    document = table, entries
    return BoxFile(FORMAT, files, table.name, [*images.values()], in_fractions, True, 0, document)


def is_within_one(box: Box) -> bool:
    """Whether it is in fractions, by the look of it. A point at a whole number is not."""
    values = box.x, box.y, box.width, box.height
    return max(values) <= 1.01 and not (box.is_point and all(own % 1 == 0 for own in values))


def rows_of(frame: Boxed) -> Iterator[list[object]]:
    """Under `COLUMNS`. A frame with no box has a row with only its path."""
    for box in frame.boxes:
        extent = (f"{round(own, 2) + 0:.10g}" for own in (box.x, box.y, box.width, box.height))
        label = "" if box.label is None else box.label
        yield [frame.item.name, label, *extent, confidence_cell(box)]
    if not frame.boxes:
        yield [frame.item.name, *[""] * (len(COLUMNS) - 1)]


def confidence_cell(box: Box) -> str:
    return "" if math.isnan(box.confidence) else f"{box.confidence:.4f}"


class _Numbers:
    """Reads those of a table's rows. A comma in one is a decimal comma, if any plainly is."""

    def __init__(self, table: LabelTable, layout: BoxColumns, rows: Sequence[Row]) -> None:
        self._layout, self._titles = layout, table.titles
        self._confidence = next(
            (own for own in map(table.column, CONFIDENCE_HEADINGS) if own is not None), None
        )
        pairs = [("image_width", "image_height"), ("width", "height")]
        sizes = ([table.column(name) for name in pair] for pair in pairs)
        free = (own for own in sizes if None not in own and own[0] not in layout.columns)
        self._size = next(free, [None, None])
        cells = (row.cell(column) for row in rows for column in [*layout.columns, self._confidence])
        self._has_commas = any(
            _DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells
        )

    def extent(self, row: Row, where: str) -> tuple[float, float, float, float] | None:
        """A row that has a place and no size is a point."""
        kind, columns, _ = self._layout
        if not any(map(row.cell, columns)):
            return None
        is_point = not any(map(row.cell, columns[2:]))
        x, y, *rest = (self._at(row, own, where) for own in columns[: 2 if is_point else 4])
        if is_point:
            return x, y, 0, 0
        width, height = (rest[0] - x, rest[1] - y) if kind == "corners" else rest
        return (
            (x - width / 2, y - height / 2, width, height)
            if kind == "centre"
            else (x, y, width, height)
        )

    def confidence(self, row: Row, where: str) -> float:
        if self._confidence is None or not row.cell(self._confidence):
            return math.nan
        return self._at(row, self._confidence, where, shares=True)

    def image_size(self, row: Row, box: Box) -> tuple[float, float] | None:
        """Beside two corners, a width and a height are the image's, unless they are the box's."""
        size = declared_size(*map(row.cell, self._size))
        return None if size and math.dist(size, (box.width, box.height)) < 2 else size

    def _at(self, row: Row, column: int, where: str, shares: bool = False) -> float:
        cell, where = row.cell(column), f"{where}, column {self._titles[column]}"
        if _THOUSANDS.fullmatch(cell) and ("," in cell) != self._has_commas:
            raise InputError(
                f"{where}: is {cell} in thousands, or has it decimals? Remove any separator."
            )
        is_percent = shares and cell.endswith("%")
        text = "".join(unicodedata.normalize("NFKC", cell[: -1 if is_percent else None]).split())
        if "," in text and "." in text:  # The first is between thousands.
            text = text.replace(min(",.", key=text.index), "")
        return number_in(text.replace(",", "."), where) / (100 if is_percent else 1)
