"""Opens the page in a browser, whose command line every user of the machine can read."""

import html
import os
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PATIENCE = 120  # Seconds that a browser may take to start.
_FORWARDER = """<!doctype html>
<meta charset="utf-8">
<meta http-equiv="refresh" content="0; url={address}">
<title>Handful</title>
<p><a href="{address}">Open the labelling page</a></p>
"""


@contextmanager
def opened_in_browser(address: str) -> Iterator[None]:
    """The browser is given a file that only this user can read, which leads to the address."""
    descriptor, path = _private_file()
    remove = threading.Timer(_PATIENCE, path.unlink, kwargs={"missing_ok": True})
    remove.daemon = True
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(_FORWARDER.format(address=html.escape(address)))
        remove.start()
        # Some browsers return only when they are closed.
        threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
        yield
    finally:
        remove.cancel()
        path.unlink(missing_ok=True)


def _private_file() -> tuple[int, Path]:
    """At home and not hidden if it can be, since a browser in a sandbox reads nothing else."""
    with suppress(OSError, RuntimeError):
        descriptor, name = tempfile.mkstemp(".html", "handful-open-", Path.home())
        return descriptor, Path(name)
    descriptor, name = tempfile.mkstemp(".html", "handful-open-")
    return descriptor, Path(name)
