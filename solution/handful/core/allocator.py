"""Tells glibc's allocator when to give memory back. Elsewhere it does nothing."""

import ctypes
import sys
from contextlib import suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From malloc.h.
_LARGEST_HEAP_BLOCK = 32 << 20


def release_free_memory() -> None:
    """A training step frees hundreds of megabytes, which glibc would keep for the next."""
    _call("malloc_trim", 0)


def reuse_free_memory() -> None:
    """Set the thresholds to where glibc, left alone, raises them while an encoder runs.

    TensorFlow's `from_generator` fixes them low for the whole process. Every large tensor is then
    mapped and faulted in anew.
    """
    _call("mallopt", _MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
    _call("mallopt", _TRIM_THRESHOLD, 2 * _LARGEST_HEAP_BLOCK)


def _call(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        with suppress(AttributeError):  # Another C library.
            getattr(ctypes.CDLL(None), function)(*arguments)
