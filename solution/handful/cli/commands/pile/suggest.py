"""`handful suggest`: writes the images most worth labelling next, as a table to fill in."""

import os
import sys
from argparse import Namespace
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from handful.cli.flags import decoding_of, examples_of, places, table_options
from handful.cli.predictors import model_from, predictor_from
from handful.core.errors import HandfulError
from handful.sorting.images.items import Item, file_item, items_of
from handful.sorting.outputs import new_table
from handful.sorting.pile.suggestions import Suggestion, check_request, suggestions
from handful.sorting.predictor.answers import Answerer
from handful.sorting.table import Cells, Table
from handful_data.errors import NoLabelsError
from handful_data.files import Folder
from handful_data.tables.label_table import SUGGESTION_COLUMNS
from handful_data.tables.sheets import write_rows


def main(arguments: Namespace) -> None:
    check_request(arguments.count, arguments.seed)
    pile, out = list(items_of(places(arguments, arguments.images))), arguments.out
    extending = bool(out and arguments.support and out.resolve() == arguments.support.resolve())
    if extending and not (out.is_file() and out.stat().st_size):  # The first round.
        arguments.support, extending = None, False
    count = _extend(arguments, pile) if extending else _write_anew(arguments, pile)
    if count < arguments.count:
        print(f"Only {count} images are left that are new and readable.", file=sys.stderr)
    if out and count:
        print(f"{out} has {count} new rows. Fill in their labels.", file=sys.stderr)


def _write_anew(arguments: Namespace, pile: list[Item]) -> int:
    out, columns = arguments.out, SUGGESTION_COLUMNS
    with new_table(out, columns, "suggestions") if out else nullcontext(sys.stdout) as stream:
        rows = [_cells(one, one.image).values() for one in _suggest(arguments, pile, [])]
        write_rows(stream, [columns, *rows])
    return len(rows)


def _extend(arguments: Namespace, pile: list[Item]) -> int:
    path, here = arguments.out.resolve(), Folder(Path())
    read = partial(Table, path, table_options(arguments), "Choose another --out.")
    table = read()
    left = (os.path.join(table.base, own.path) for own in table.entries.values() if not own.label)
    found = _suggest(arguments, pile, [file_item(here, name) for name in left if here.has(name)])
    table = read()  # It may have been edited meanwhile.
    paths = (x.image if os.path.isabs(x.image) else table.cell_for(x.image) for x in found)
    if not table.is_utf8:
        table.keep_copy()
    table.write(dict(enumerate(map(_cells, found, paths), len(table))))
    return len(found)


def _cells(one: Suggestion, path: str) -> Cells:
    guess = ("", "") if one.guess is None else (str(one.guess), f"{one.confidence:.4f}")
    return dict(zip(SUGGESTION_COLUMNS, (path, "", *guess, one.reason), strict=True))


def _suggest(arguments: Namespace, pile: list[Item], skip: list[Item]) -> list[Suggestion]:
    images, labels = list[Item](), list[Any]()
    try:
        images, labels = examples_of(arguments)
    except HandfulError as error:
        if not isinstance(error.__cause__, NoLabelsError):
            raise
    if len(set(labels)) > 1 or arguments.predictor or arguments.classes:
        answerer = predictor_from(arguments, (images, labels))._answerer
    else:
        answerer = Answerer.of_pile(model_from(arguments), pile, decoding_of(arguments))
        skip = [*images, *skip]
    return suggestions(answerer, pile, skip, arguments.count, arguments.seed, verbose=True)
