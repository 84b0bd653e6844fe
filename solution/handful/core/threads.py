"""Keeps threads that compute out of each other's way."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
_lock = threading.Lock()
_limits: list[Any] = []


class lazy(cached_property[T]):
    """Python 3.11's has one lock for all instances, so one thread's fit would hold up another's."""

    lock = property(lambda _: nullcontext(), lambda *_: None)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Our matrices are small, and BLAS's idle threads would spin against torch's."""
    with _lock:  # The limit is the process's, so it is undone in order whoever leaves first.
        _limits.append(_thread_pools().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            _limits.pop().restore_original_limits()
