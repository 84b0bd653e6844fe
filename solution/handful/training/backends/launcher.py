"""Chooses how this platform starts a child process and speaks to it."""

import sys

from handful.core.system import is_posix
from .pipes import OVER_STANDARD_STREAMS, Channel, Launcher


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
