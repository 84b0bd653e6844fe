"""The interface behind which each platform starts a child process, speaks to it and kills it."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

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
