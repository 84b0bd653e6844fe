"""Asks glibc's allocator to give memory back. Elsewhere it does nothing."""

import ctypes
import sys
from contextlib import suppress


def release_free_memory() -> None:
    """A training step frees hundreds of megabytes, which glibc would keep for the next."""
    if sys.platform == "linux":
        with suppress(AttributeError):  # Another C library.
            ctypes.CDLL(None).malloc_trim(0)
