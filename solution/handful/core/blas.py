"""Keeps BLAS to one thread: our matrices are small, and idle threads spin against torch's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limits: list[Any] = []


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it is undone in order whichever thread leaves first."""
    with _lock:
        _limits.append(_thread_pools().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
