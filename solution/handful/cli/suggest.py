"""`handful suggest`: writes the images most worth labelling next, as a table to fill in."""

import csv
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handful_ingestion.data.files import Folder
from handful_ingestion.data.tables.columns import heading
from handful_ingestion.data.tables.label_table import SUGGESTION_COLUMNS
from handful_ingestion.data.tables.receipts import base_of, relative_path
from handful_ingestion.data.tables.sheets import as_cell, read_sheets
from handful_ingestion.data.text import decode_text
from handful_ingestion.errors import NoLabelsError

from ..api.outputs import replacing
from ..api.predictor_folder import MANIFEST
from ..api.suggestions import Suggestion, check_request, first_suggestions
from ..core.errors import HandfulError
from ..inputs.images import Picture, file_picture, pictures
from ..runs.progress import progress_bar
from .predictors import model_from, predictor_from
from .reading import decoding_of, examples_of, places

_MARK = ",".join(SUGGESTION_COLUMNS).encode()
_BOM = "\ufeff"


@dataclass(frozen=True)
class _Table:
    """The table that suggestions are added to. By default, a new one."""

    text: str = f"{_MARK.decode()}\n"
    delimiter: str = ","
    headings: Sequence[str] = SUGGESTION_COLUMNS
    base: Path | None = None
    """The folder that its paths are relative to, unless that is the current one."""
    unlabelled: Sequence[str] = ()

    def with_rows(self, suggestions: Sequence[Suggestion]) -> str:
        stream, ending = io.StringIO(), "\r\n" if "\r\n" in self.text else "\n"
        stream.write(self.text if self.text.endswith(("\n", "\r")) else self.text + ending)
        writer = csv.writer(stream, delimiter=self.delimiter, lineterminator=ending)
        for one in suggestions:
            is_as_given = self.base is None or os.path.isabs(one.image)
            path = one.image if is_as_given else relative_path(one.image, self.base or "")
            cells = {"path": as_cell(path), "reason": one.reason}
            if one.guess is not None:
                cells |= {"guess": as_cell(one.guess), "confidence": f"{one.confidence:.4f}"}
            writer.writerow(cells.get(name, "") for name in self.headings)
        return stream.getvalue()


def main(arguments: Namespace) -> None:
    check_request(arguments.count, arguments.seed)
    if (
        arguments.images[1:]
        and not arguments.predictor
        and (arguments.images[-1] / MANIFEST).exists()
    ):
        arguments.predictor = arguments.images.pop()
    pile, out = list(pictures(places(arguments, arguments.images))), arguments.out
    extending = bool(out and arguments.support and out.resolve() == arguments.support.resolve())
    if extending and not (out.is_file() and out.stat().st_size):  # The first round.
        arguments.support, extending = None, False
    table = _read_table(out, arguments.encoding) if extending else _Table()
    with (
        replacing(out, _MARK, "a table of suggestions", extending=extending)
        if out
        else nullcontext() as path
    ):
        skip = [file_picture(Folder(Path()), n) for n in table.unlabelled if Folder(Path()).has(n)]
        suggestions = _suggest(arguments, pile, skip)
        if extending:  # It may have been edited meanwhile.
            table = _read_table(out, arguments.encoding)
        if path:
            path.write_bytes(table.with_rows(suggestions).encode())
        else:
            print(table.with_rows(suggestions), end="")
    if len(suggestions) < arguments.count:
        text = f"Only {len(suggestions)} images are left that are new and readable."
        print(text, file=sys.stderr)
    if out and suggestions:
        text = f"{out} has {len(suggestions)} new rows. Fill in their column label."
        print(text, file=sys.stderr)


def _suggest(arguments: Namespace, pile: list[Picture], skip: list[Picture]) -> list[Suggestion]:
    images, labels = list[Picture](), list[Any]()
    try:
        images, labels = examples_of(arguments)
    except HandfulError as error:
        if not isinstance(error.__cause__, NoLabelsError):
            raise
    if len(set(labels)) > 1 or arguments.predictor or arguments.classes:
        predictor, shown = (
            predictor_from(arguments, (images, labels)),
            progress_bar(pile, len(pile)),
        )
        return predictor.suggest(shown, arguments.count, seed=arguments.seed, skip=skip)
    how = decoding_of(arguments), arguments.count, arguments.seed
    return first_suggestions(model_from(arguments), pile, [*images, *skip], *how, verbose=True)


def _read_table(path: Path, encoding: str | None) -> _Table:
    raw, base = path.read_bytes(), path.resolve().parent / (base_of(path) or ".")
    for sheet in read_sheets(raw, str(path), encoding):
        rows = (list(map(heading, row.cells)) for row in sheet.rows)  # Titles may come first.
        if sheet.delimiter and (headings := next(filter({"path", "label"}.issubset, rows), None)):
            image, label = headings.index("path"), headings.index("label")
            left = [str(base / row.cell(image)) for row in sheet.rows if not row.cell(label)]
            # Excel reads UTF-8 only after this mark, and whatever lacks it is left as it is.
            text = decode_text(raw, str(path), encoding)
            text = text if text.encode() == raw else _BOM + text
            return _Table(text, sheet.delimiter, headings, base.resolve(), left)
    raise HandfulError(
        f"Suggestions can be added only to a CSV table with the columns path and label, and {path} "
        "is none. Choose another --out."
    )
