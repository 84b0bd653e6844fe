"""Keeps the control characters that a name may hold from reaching a terminal."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# All but tab and newline, and the marks that reverse the direction of what follows.
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters written as escapes, such as `\\x1b`."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_logger(name: str) -> logging.Logger:
    """A logger whose messages are printable in any program that uses it."""

    def escape(record: logging.LogRecord) -> bool:
        record.msg, record.args = printable(record.getMessage()), None
        return True

    logger = logging.getLogger(name)
    logger.addFilter(escape)
    return logger


@contextmanager
def printable_streams() -> Iterator[None]:
    """Make all that is written to standard output and standard error printable."""
    out, err = (stream and cast(TextIO, _Printable(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        yield


class _Printable:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        redraws = text.startswith("\r")  # As a progress bar does.
        self._stream.write("\r" * redraws + printable(text[redraws:]))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
