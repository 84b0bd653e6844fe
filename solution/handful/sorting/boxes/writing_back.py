"""Writes a detector's boxes with their classes: in its own format, if the destination can be."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from handful.core.errors import HandfulError
from handful.sorting.predictor.answers import Prediction
from handful_data.tables.columns import heading
from handful_data.tables.sheets import write_rows
from . import coco, megadetector, table
from .box import Box, Boxed
from .regions import Answered, Regions, with_answer
from .writing import box_writer, is_folder, is_json, json_document, table_stream

LISTED = 3
"""How many classes a MegaDetector file gets for each box, unless more are asked for."""
_DETECTORS = "detector_"

Write = Callable[[Answered, Sequence[Any], int], None]
"""It takes the answers, the classes, and how many of the likeliest were asked for."""


@contextmanager
def region_writer(path: Path | None, regions: Regions) -> Iterator[Write]:
    """Checks the destination on entry. With no `path`, a table goes to standard output."""
    file = regions.file
    if path and file.name and path.resolve() == Path(file.where).resolve():
        raise HandfulError(f"{path} is the file of regions itself. Choose another place.")
    if path and is_json(path) and file.format in (coco.FORMAT, megadetector.FORMAT):
        with json_document(path) as document:
            yield lambda answers, classes, _: document.update(_document(regions, answers, classes))
    elif is_json(path) or is_folder(path):
        known = list[Any]()
        with box_writer(path, known) as write_frame:

            def write(answers: Answered, classes: Sequence[Any], _: int) -> None:
                known.extend(classes)
                for frame in regions.classified(answers):
                    write_frame(frame)

            yield write
    else:
        rows = _same_table if file.format == table.FORMAT else _new_table
        with table_stream(path) as stream:
            yield lambda answers, _, top: write_rows(stream, rows(regions, answers, top))


def _document(regions: Regions, answers: Answered, classes: Sequence[Any]) -> dict[str, Any]:
    document = regions.file.document
    if regions.file.format == coco.FORMAT:
        boxes = [(own.record, with_answer(own.box, answer)) for own, answer in answers.items()]
        return coco.with_classes(document, boxes, classes)
    ranked = [(own.record, _ranked(answer)) for own, answer in answers.items()]
    return megadetector.with_classes(document, ranked, classes)


def _ranked(answer: Prediction) -> Sequence[tuple[Any, float]]:
    """One that fits no class has only that answer, since readers take the first and highest."""
    is_likeliest = answer.top and answer.top[0][0] == answer.label
    return answer.top if is_likeliest else [(answer.label, answer.confidence)]


def _same_table(regions: Regions, answers: Answered, top: int) -> Iterator[Sequence[object]]:
    """Every row and cell stays. A column of the detector's is renamed if we need its name."""
    source, entries = regions.file.document
    added, width = ["label", "confidence", *_top_titles(top)], len(source.titles)
    taken = set(map(heading, added))
    yield [_DETECTORS * (heading(title) in taken) + title for title in source.titles] + added
    by_line = {listed.record.line: answer for listed, answer in answers.items()}
    for row in (entry.row for entry in entries):
        cells = [row.cell(column) for column in range(width)]
        if answer := by_line.get(row.line):
            cells += [answer.label, f"{answer.confidence:.4f}", *_top_cells(answer, top)]
        yield cells + [""] * (width + len(added) - len(cells))


def _new_table(regions: Regions, answers: Answered, top: int) -> Iterator[Sequence[object]]:
    titles = [*table.COLUMNS, f"{_DETECTORS}label", f"{_DETECTORS}confidence", *_top_titles(top)]
    yield titles
    for item, size, boxes in regions.images:
        own = [answers.get(listed) for listed in boxes]
        pairs = list(zip(boxes.values(), own, strict=True))
        shown = [with_answer(b, a) if a else Box(b.x, b.y, b.width, b.height) for b, a in pairs]
        rows = list(table.rows_of(Boxed(item, size, shown)))
        for row, (box, answer) in zip(rows, pairs, strict=False):
            row += ["" if box.label is None else box.label, table.confidence_cell(box)]
            row += _top_cells(answer, top) if answer else []
        yield from (row + [""] * (len(titles) - len(row)) for row in rows)


def _top_titles(top: int) -> list[str]:
    return [f"{key}_{n + 1}" for n in range(top) for key in ("label", "confidence")]


def _top_cells(answer: Prediction, top: int) -> list[Any]:
    return [cell for label, chance in answer.top[:top] for cell in (label, f"{chance:.4f}")]
