"""`handful predict`: labels images, and writes a CSV table."""

import csv
import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import TextIO

from handful_ingestion.data.tables.label_table import ANSWER_COLUMNS, FAMILIARITY, UNKNOWN
from handful_ingestion.data.tables.sheets import protected

from ..api.locks import locked
from ..api.outputs import replacing
from ..api.predictor import MIN_FAMILIARITY, Prediction, Predictor
from ..api.predictor_folder import check_predictor_folder
from ..core.errors import HandfulError
from ..inputs.images import pictures
from ..runs.progress import progress_bar
from .predictors import predictor_from
from .reading import places

_MOST_NEAREST = 10_000  # Each is a column, and spreadsheets have few more.


def main(arguments: Namespace) -> None:
    if not (arguments.images or arguments.save):
        raise HandfulError("Name the images to label, or pass --save to keep the predictor.")
    if arguments.nearest > _MOST_NEAREST:
        raise HandfulError(f"--nearest is at most {_MOST_NEAREST}, not {arguments.nearest}.")
    arguments.images = places(arguments, arguments.images)
    total = sum(1 for _ in pictures(arguments.images))  # Finds a wrong path before any work.
    if arguments.save:
        check_predictor_folder(arguments.save)
    out = arguments.out if total else None
    if out and arguments.support and out.resolve() == arguments.support.resolve():
        raise HandfulError(f"{out} is the support table itself. Choose another --out.")
    mark = ",".join(ANSWER_COLUMNS).encode()
    with (
        replacing(out, mark, "a table of predictions", keep=True) if out else nullcontext() as path
    ):
        predictor = _saved(arguments) if arguments.save else predictor_from(arguments)
        if total:
            file = path and path.open("w", encoding="utf-8", newline="")
            with file or nullcontext(sys.stdout) as stream:
                _label(predictor, arguments, total, stream)


def _saved(arguments: Namespace) -> Predictor:
    """Commands that add to one predictor take turns, so that each starts from the last's result."""
    with locked(arguments.save) if arguments.save.is_dir() else nullcontext():
        predictor = predictor_from(arguments)
        predictor.save(arguments.save)
    print(f"Saved the predictor to {arguments.save}.", file=sys.stderr)
    return predictor


def _label(predictor: Predictor, arguments: Namespace, total: int, stream: TextIO) -> None:
    rejecting = arguments.unknown or arguments.min_familiarity is not None
    top, nearest = min(arguments.top, len(predictor.classes_)), arguments.nearest
    answers = predictor.explain(
        arguments.images,
        top=top,
        nearest=nearest,
        unknown=UNKNOWN if rejecting else None,
        min_familiarity=arguments.min_familiarity or MIN_FAMILIARITY,
    )
    columns = [*ANSWER_COLUMNS] + [FAMILIARITY] * rejecting
    columns += [f"{name}_{n + 1}" for n in range(top) for name in ("label", "confidence")]
    columns += [f"nearest_{n + 1}" for n in range(nearest)]
    table = csv.writer(stream, lineterminator="\n")
    table.writerow(columns)
    unreadable = 0
    for answer in progress_bar(answers, total, shown=not stream.isatty()):
        cells = _cells(answer, rejecting)
        table.writerow(cells + [""] * (len(columns) - len(cells)))
        unreadable += answer.error is not None
    if unreadable:
        print(
            f"{unreadable} of {total} images were unreadable, and have no label.", file=sys.stderr
        )


def _cells(answer: Prediction, with_familiarity: bool) -> list[str]:
    if answer.error is not None:
        return [_text(answer.image)]
    cells = [_text(answer.image), _text(answer.label), f"{answer.confidence:.4f}"]
    cells += [f"{answer.familiarity:.4f}"] * with_familiarity
    for label, probability in answer.top:
        cells += [_text(label), f"{probability:.4f}"]
    return cells + list(map(_text, answer.nearest))


def _text(value: object) -> str:
    return protected(os.fsencode(str(value)).decode(errors="backslashreplace").replace("\r", " "))
