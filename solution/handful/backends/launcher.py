"""The interface behind which each platform starts a child process, speaks to it and kills it."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from ..core.system import is_posix

BULK_BYTES = 128 << 10
"""An array of this size is worth sharing instead of copying."""
OVER_STANDARD_STREAMS = "-"


class Channel(Protocol):
    """One end of a pipe for Python objects. Sending and receiving can each block for ever."""

    def send(self, message: object) -> None: ...

    def receive(self) -> Any:
        """Raises EOFError once the other end has closed."""

    def poll(self, timeout: float) -> bool: ...

    def close(self) -> None: ...


class Launcher(Protocol):
    """Starts children that ignore Ctrl-C, which is for their parent, and print to its stderr."""

    def start(
        self, program: Sequence[str], arguments: Sequence[str], environment: Mapping[str, str]
    ) -> tuple["subprocess.Popen[bytes]", Channel]:
        """The child gets one more argument before the others, which `pipe_to_parent` reads."""

    def kill(self, process: "subprocess.Popen[bytes]") -> None:
        """At once, and with what it has started if the platform allows."""

    def close(self) -> None: ...


def make_launcher(shares_arrays: bool) -> Launcher:
    """With `shares_arrays`, one that goes to several children is kept a while, if that helps."""
    if sys.platform != "win32" and is_posix():
        from .posix import PosixLauncher

        return PosixLauncher(shares_arrays)
    from .portable import PortableLauncher

    return PortableLauncher()


def pipe_to_parent() -> Channel:
    """A child's end of the pipe. Its own arguments follow in `sys.argv[2:]`."""
    if sys.platform != "win32" and sys.argv[1] != OVER_STANDARD_STREAMS:
        from .posix import adopt_descriptor

        return adopt_descriptor(int(sys.argv[1]))
    from .portable import adopt_standard_streams

    return adopt_standard_streams()
