"""`handful find`: finds, names and counts the things in frames."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from handful.cli.flags import boxes_of, decoding_of, means_of, places
from handful.cli.predictors import allowed, check_one_model, model_from
from handful.cli.reporting import report_file
from handful.core.errors import HandfulError
from handful.model.storage import check_destination
from handful.sorting.boxes.box import Boxed
from handful.sorting.boxes.reading import read_boxes
from handful.sorting.boxes.writing import box_writer
from handful.sorting.finding.detector import Detector
from handful.sorting.finding.fitting import fit_detector, lens_for
from handful.sorting.finding.searching import search
from handful.sorting.finding.storage import read_detector, save_detector
from handful.sorting.images.items import Item, items_of
from handful.sorting.outputs import new_table
from handful.sorting.predictor.storage import holding
from handful.sorting.reports.finds import MARK, finds_page, format_finds, warnings_of
from handful_data.tables.sheets import write_rows

_COUNT_COLUMNS = "path", "things"


def main(arguments: Namespace) -> None:
    _check(arguments)
    pile, classes = list(items_of(places(arguments, arguments.images))), list[Any]()
    frames, errors, rows = list[Boxed](), list[str](), list[Sequence[str]]()
    with ExitStack() as stack:  # Every output is checked before any work.
        has_rows = pile and (arguments.out or not sys.stdout.isatty())
        write = stack.enter_context(box_writer(arguments.out, classes)) if has_rows else None
        if table := arguments.counts:
            table = stack.enter_context(new_table(table, _COUNT_COLUMNS, "counts"))
        page = stack.enter_context(report_file(arguments, MARK))
        means = stack.enter_context(means_of(arguments))
        detector = _detector(arguments, pile)
        means.progress.expect(len(pile))
        classes += detector.classes
        for frame, error in search(detector, pile, means):
            counts = [len(frame.boxes), *detector.count(frame.boxes).values()]
            rows.append([frame.item.name, *("" if error else str(own) for own in counts)])
            errors.append(error) if error else frames.append(frame)
            if write and not error:
                write(frame)
        if table:
            write_rows(table, [[*_COUNT_COLUMNS, *map(str, classes)], *rows])
        if page:
            page.write_text(finds_page(detector, frames, errors), "utf-8", "backslashreplace")
    left_out = [f"Frames that could not be searched: {len(errors):,}."] * bool(errors)
    # Standard output may be holding the rows.
    summary = sys.stderr if has_rows and not arguments.out else sys.stdout
    for warning in [*left_out, *warnings_of(detector)]:
        print(warning, file=sys.stderr, flush=True)
    print(format_finds(detector, frames), file=summary)


def _check(arguments: Namespace) -> None:
    if bool(arguments.boxes) == bool(arguments.predictor):
        raise HandfulError("Pass either --boxes with the marked frames, or a saved --predictor.")
    outputs = [own for own in (arguments.out, arguments.counts, arguments.report) if own]
    if not arguments.images and (outputs or not arguments.save):
        raise HandfulError("Name the frames to search, or pass --save to keep the finder.")
    paths = [own.resolve() for own in (*outputs, arguments.boxes, arguments.save) if own]
    if twice := next((own for own in paths if paths.count(own) > 1), None):
        raise HandfulError(f"{twice} is named for two purposes. Choose another for the output.")
    check_one_model(arguments)
    if arguments.save:
        check_destination(arguments.save, "finder")


def _detector(arguments: Namespace, pile: Sequence[Item]) -> Detector:
    if arguments.predictor:
        detector = read_detector(arguments.predictor, allowed(arguments))
    else:
        decoding = decoding_of(arguments)
        marked = read_boxes(boxes_of(arguments), pile, decoding)
        lens = lens_for(model_from(arguments), marked, decoding)
        detector = fit_detector(lens, marked, verbose=True).detector
    if arguments.save:
        with holding(arguments.save, "finder"):
            save_detector(detector, arguments.save)
        print(f"Saved the finder to {arguments.save}.", file=sys.stderr)
    return detector
