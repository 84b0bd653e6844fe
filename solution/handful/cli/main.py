"""The `handful` command. Heavy modules are imported by the command that needs them."""

import argparse
import errno
import importlib
import logging
import os
import sys
import time
from collections.abc import Sequence

from handful.core.errors import HandfulError, TrainingError
from handful_data.errors import InputError
from handful_data.terminal import printable_streams
from handful_ingestion.errors import SubmissionError
from .parser import build_parser

_CANNOT_WRITE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO


@printable_streams()
def main(argv: Sequence[str] | None = None) -> int:
    started = time.monotonic()
    arguments = build_parser().parse_args(argv, argparse.Namespace(started=started))
    if hasattr(sys.stdout, "reconfigure"):
        # A file's name need not be valid text, and Windows would write a pipe in its code page.
        encoding = "utf-8" if os.name == "nt" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    logging.basicConfig(format="%(message)s")
    if getattr(arguments, "verbose", True):
        for package in ("handful", "handful_data", "handful_ingestion"):
            logging.getLogger(package).setLevel(logging.INFO)
    try:
        if getattr(arguments, "cache", None) is not None:
            from handful.api.cache import set_cache

            set_cache(arguments.cache)
        importlib.import_module(f".commands.{arguments.module}", __package__).main(arguments)
        print(end="", flush=True)
    except (HandfulError, InputError, SubmissionError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1 if isinstance(error, TrainingError | SubmissionError) else 2
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # As after `| head`.
        _discard_output()
        return 141
    except OSError as error:
        if error.filename is None and error.errno not in _CANNOT_WRITE:
            raise
        what = "write the output" if error.filename is None else f"open {error.filename}"
        print(f"error: Cannot {what}: {error.strerror}.", file=sys.stderr)
        if error.filename is None:
            _discard_output()
        return 2
    return 0


def _discard_output() -> None:
    """Or Python would fail again as it exits, on what is still in the buffer."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
