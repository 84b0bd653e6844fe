"""`handful label`: serves the page on which a pile is labelled."""

import logging
import os
import sys
from argparse import Namespace
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from handful.cli.flags import decoding_of, examples_of, places, run_of, table_options
from handful.cli.predictors import allowed, check_one_model, model_from
from handful.core.errors import HandfulError
from handful.core.files import locked
from handful.page.opening import opened_in_browser
from handful.page.server import listen, serve
from handful.sorting.images.decoding import decoding_from
from handful.sorting.labelling.project.catalogue import Catalogue
from handful.sorting.labelling.project.labels import Labels
from handful.sorting.labelling.project.notices import Notices
from handful.sorting.labelling.starting import Start
from handful.sorting.labelling.workspace import Workspace
from handful.sorting.predictor.loading import with_precision
from handful.sorting.predictor.storage import read_predictor
from handful.sorting.predictor.support import Support


def main(arguments: Namespace) -> None:
    table = Path(os.path.realpath(arguments.labels))
    if table.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise HandfulError(f"--labels names a CSV file, not {arguments.labels}.")

    def announce(address: str) -> None:
        print(address, flush=True)
        print(f"Labels are saved in {table} as you go. Press Ctrl-C to stop.", file=sys.stderr)
        if arguments.browser:
            with suppress(OSError):  # The address has been printed.
                stack.enter_context(opened_in_browser(address))

    catalogue = Catalogue(places(arguments, arguments.images))
    if not os.access(table.parent, os.W_OK):
        raise HandfulError(f"Cannot keep labels in {table}: {table.parent} is no writable folder.")
    refusal = f"Another `handful label` is using {table}. Use its page, or choose another --labels."
    with listen(arguments.port) as listener, locked(table, refusal=refusal):
        workspace = open_workspace(arguments, catalogue, table)
        logging.getLogger(Support.__module__).setLevel(logging.ERROR)  # Each fit would repeat it.
        sys.setswitchinterval(0.001)  # So that a request never waits long for the other threads.
        try:
            with workspace.running(), ExitStack() as stack:
                serve(workspace, listener, announce)
        except KeyboardInterrupt:
            print(f"\nStopped. Your labels are in {table}.", file=sys.stderr, flush=True)
    os._exit(130)  # All is saved, and Python would wait for the images that are being embedded.


def open_workspace(arguments: Namespace, catalogue: Catalogue, table: Path) -> Workspace:
    run, start, notices = run_of(arguments), _start(arguments), Notices()
    # It checks the flags now. Without a time limit it would import torch, to choose one.
    limited = replace(run.options, time_limit=1 if (own := run.options.time_limit) is None else own)
    run._replace(options=limited).trainer("tune")
    labels = Labels(table, table_options(arguments), catalogue, notices)
    if arguments.support and Path(os.path.realpath(arguments.support)) != table:
        items, given = examples_of(arguments)
        labels.start_from(zip(items, given, strict=True))
        start = replace(start, normal=given[0] if len(set(given)) == 1 else None)
    named = (getattr(arguments, flag) or "" for flag in ("model", "encoder", "predictor"))
    folders = [arguments.support] if arguments.support and arguments.support.is_dir() else []
    start = replace(start, origin="|".join(map(str, named)), folders=folders, look=arguments.look)
    return Workspace(catalogue, labels, notices, start, run.options, allowed(arguments))


def _start(arguments: Namespace) -> Start:
    if arguments.predictor is None:
        open_model = cache(partial(model_from, arguments))
        if arguments.model:
            open_model()  # A wrong one is refused before the page opens.
        return Start(open_model, not (arguments.model or arguments.encoder), decoding_of(arguments))
    check_one_model(arguments)
    saved, support, _ = read_predictor(arguments.predictor, allowed(arguments))
    model = with_precision(saved, arguments.precision)
    decoding = decoding_from(arguments.pixel_range, arguments.page, support.decoding)
    # Members that were tuned on these examples cannot be validated on them again.
    return Start(lambda: model, bool(support.folds), decoding, support)
