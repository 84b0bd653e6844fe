"""`handful label`: serves the page on which a pile is labelled."""

import os
import sys
import threading
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from filelock import FileLock, Timeout

from handful_ingestion.data.tables.label_table import TableOptions

from ..api.decoding import decoding_from
from ..api.loading import with_precision
from ..api.meta_learner import make_trainer
from ..api.predictor_folder import read_predictor
from ..core.errors import HandfulError
from ..labelling.catalogue import Catalogue
from ..labelling.labels import Labels
from ..labelling.notices import Notices
from ..labelling.starting import Start
from ..labelling.workspace import Workspace
from ..page.server import listen, serve
from .fit import training_options
from .predictors import allowed, check_one_model, model_from
from .reading import decoding_of, examples_of, places


def main(arguments: Namespace) -> None:
    table = Path(os.path.realpath(arguments.labels))
    if table.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise HandfulError(f"--labels names a CSV file, not {arguments.labels}.")

    def announce(address: str) -> None:
        print(address, flush=True)
        print(f"Labels are saved in {table} as you go. Press Ctrl-C to stop.", file=sys.stderr)
        if arguments.browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    catalogue = Catalogue(places(arguments, arguments.images))
    with listen(arguments.port) as listener, _sole_server_of(table):
        workspace = _workspace(arguments, catalogue, table)
        sys.setswitchinterval(0.001)  # So that a request never waits long for the other threads.
        try:
            with workspace.running():
                serve(workspace, listener, announce)
        except KeyboardInterrupt:
            print(f"\nStopped. Your labels are in {table}.", file=sys.stderr, flush=True)
    os._exit(130)  # All is saved, and Python would wait for the images that are being embedded.


def _workspace(arguments: Namespace, catalogue: Catalogue, table: Path) -> Workspace:
    tuning, start, notices = training_options(arguments), _start(arguments), Notices()
    seconds = tuning.time_limit or make_trainer(tuning, "tune").config.time_limit
    options = TableOptions(arguments.image_column, arguments.label_column, arguments.encoding)
    labels = Labels(table, options, catalogue, notices)
    if arguments.support and Path(os.path.realpath(arguments.support)) != table:
        labels.start_from(zip(*examples_of(arguments), strict=True))
    tuning = replace(tuning, time_limit=seconds)
    return Workspace(catalogue, labels, notices, start, tuning, allowed(arguments))


def _start(arguments: Namespace) -> Start:
    if arguments.predictor is None:
        open_model = cache(partial(model_from, arguments))
        if arguments.model:
            open_model().winner("independent")  # A wrong one is refused before the page opens.
        return Start(open_model, not (arguments.model or arguments.encoder), decoding_of(arguments))
    check_one_model(arguments)
    saved, support, _ = read_predictor(arguments.predictor, allowed(arguments))
    model = with_precision(saved, arguments.precision)
    model.winner("independent")
    decoding = decoding_from(arguments.pixel_range, arguments.page, support.decoding)
    # Members that were tuned on these examples cannot be validated on them again.
    return Start(lambda: model, bool(support.folds), decoding, support)


@contextmanager
def _sole_server_of(table: Path) -> Iterator[None]:
    try:
        lock = FileLock(table.with_name(f".{table.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise HandfulError(
            f"Another `handful label` is using {table}. Use its page, or choose another --labels."
        ) from None
    except OSError as error:
        raise HandfulError(f"Cannot keep labels in {table}: {error.strerror}.") from error
    with lock:
        yield
