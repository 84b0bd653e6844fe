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
from handful.sorting.cluster.means import means_on
from handful.sorting.images.items import Item, file_item, items_of
from handful.sorting.images.labels import NoClass
from handful.sorting.outputs import new_table
from handful.sorting.pile.suggestions import (
    Suggestion,
    audit_items,
    audited,
    check_request,
    suggestions,
)
from handful.sorting.predictor.answerer import Answerer
from handful.sorting.table import Cells, Table
from handful_data.errors import NoLabelsError
from handful_data.files import Folder
from handful_data.tables.checksums import checksum_of
from handful_data.tables.label_table import OF_NO_CLASS, OWN_COLUMNS, SUGGESTION_COLUMNS
from handful_data.tables.sheets import write_rows

Examples = tuple[list[Item], list[Any]]


def main(arguments: Namespace) -> None:
    wanted = arguments.count if arguments.audit is None else arguments.audit
    check_request(wanted, arguments.seed)
    pile, out = list(items_of(places(arguments, arguments.images))), arguments.out
    extending = bool(out and arguments.support and out.resolve() == arguments.support.resolve())
    if extending and not (out.is_file() and out.stat().st_size):  # The first round.
        arguments.support, extending = None, False
    count = _extend(arguments, pile) if extending else _write_anew(arguments, pile)
    if count < wanted:
        print(f"Only {count} images are left that are new and readable.", file=sys.stderr)
    if out and count:
        then = " Once all have one, give it to predict as --support." * bool(arguments.audit)
        print(f"{out} has {count} new rows. Fill in their labels.{then}", file=sys.stderr)


def _write_anew(arguments: Namespace, pile: list[Item]) -> int:
    out, columns = arguments.out, list(SUGGESTION_COLUMNS)
    with new_table(out, columns, "suggestions") if out else nullcontext(sys.stdout) as stream:
        examples = _examples(arguments)
        new = _new_rows(arguments, pile, examples, [], [])
        # An audit checks what its examples have taught, so one table must hold both.
        pairs = zip(*examples, strict=True) if arguments.audit else ()
        rows = [*(_example_row(*pair) for pair in pairs if os.path.isfile(pair[0].name)), *new]
        columns += (own for own in OWN_COLUMNS if any(row.get(own) for row in rows))
        cells = ([row.get(own, "") for own in columns] for row in rows)
        write_rows(stream, [[OWN_COLUMNS.get(own, own) for own in columns], *cells])
    return len(new)


def _extend(arguments: Namespace, pile: list[Item]) -> int:
    path, here = arguments.out.resolve(), Folder(Path())
    read = partial(Table, path, table_options(arguments), "Choose another --out.")
    entries = (table := read()).entries.values()
    left = (os.path.join(table.base, own.path) for own in entries if not own.label)
    skip = [file_item(here, name) for name in left if here.has(name)]
    rows = _new_rows(arguments, pile, _examples(arguments), skip, [own.drawn for own in entries])
    table = read()  # It may have been edited meanwhile.
    paths = (x["path"] if os.path.isabs(x["path"]) else table.cell_for(x["path"]) for x in rows)
    if not table.is_utf8:
        table.keep_copy()
    rows = [{**row, "path": own} for row, own in zip(rows, paths, strict=True)]
    table.write(dict(enumerate(rows, len(table))))
    return len(rows)


def _examples(arguments: Namespace) -> Examples:
    try:
        return examples_of(arguments)
    except HandfulError as error:
        if not isinstance(error.__cause__, NoLabelsError):
            raise
    return [], []


def _new_rows(
    arguments: Namespace, pile: list[Item], examples: Examples, skip: list[Item], drawn: list[str]
) -> list[Cells]:
    """`skip` are not suggested, and `drawn` says how the table's other rows were."""
    has_answers = len(set(examples[1])) > (not arguments.audit)
    if has_answers or arguments.predictor or arguments.classes:
        answerer = predictor_from(arguments, examples)._answerer
    elif arguments.audit:
        raise HandfulError("An audit checks answers. Label some examples first.")
    else:
        answerer = Answerer.of_pile(model_from(arguments), pile, decoding_of(arguments))
        skip = [*examples[0], *skip]
    with means_on(verbose=True) as means:
        if not arguments.audit:
            found = suggestions(answerer, pile, skip, arguments.count, arguments.seed, means)
            return list(map(_suggested_row, found))
        earlier = [*drawn, *answerer.support.drawn.values()]
        items = audit_items(answerer, pile, arguments.audit, earlier, arguments.seed, means)
    return [
        {**_suggested_row(audited(item)), "checksum": checksum_of(item.digest), "drawn": item.drawn}
        for item in items
    ]


def _suggested_row(one: Suggestion) -> Cells:
    guess = ("", "") if one.guess is None else (str(one.guess), f"{one.confidence:.4f}")
    return dict(zip(SUGGESTION_COLUMNS, (one.image, "", *guess, one.reason), strict=True))


def _example_row(item: Item, label: Any) -> Cells:
    said = {"aside": OF_NO_CLASS} if isinstance(label, NoClass) else {"label": label}
    return {"path": item.name, "group": item.group or "", "drawn": item.drawn, **said}
