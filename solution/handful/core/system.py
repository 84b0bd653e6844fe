"""What differs between operating systems, and how a fresh interpreter is started."""

import os
import signal
import socket
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
PORTABLE_VARIABLE = "HANDFUL_PORTABLE"
_POSIX_CALLS = {
    os: ("killpg", "preadv", "register_at_fork"),
    signal: ("SIGKILL", "SIGTTOU"),
    socket: ("AF_UNIX", "send_fds"),
}


def is_posix() -> bool:
    """Whether to use POSIX's own calls. The variable turns them off, to test the other way."""
    has_calls = all(hasattr(module, n) for module, names in _POSIX_CALLS.items() for n in names)
    with suppress(ImportError, ValueError):
        return has_calls and bool(find_spec("fcntl")) and not os.environ.get(PORTABLE_VARIABLE)
    return False


def python_command(module: str) -> list[str]:
    """Runs a module's `main` in a fresh interpreter, with this very copy of the package first."""
    path = [str(PACKAGE.parent), *map(str, sys.path)]
    code = f"import sys; sys.path[:] = {path!a}; from {module} import main; main()"
    return [sys.executable, "-Pc", code]
