"""A limit on threads for a block of code, which the functions that it calls can look up.

It spares every small function between a model and its kernels a ``threads`` argument.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

import threadpoolctl

_limit = ContextVar("threads", default=0)


def thread_limit() -> int:
    """The limit of the enclosing `limit_threads`, or 0 for the default."""
    return _limit.get()


@cache
def _blas() -> threadpoolctl.ThreadpoolController:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found.

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _SharedBlasLimit:
    """BLAS has one setting for the process, so the last block to end is the one to restore it."""

    def __init__(self) -> None:
        self._lock, self._restore, self._n_blocks = threading.Lock(), ExitStack(), 0

    @contextmanager
    def at_most(self, threads: int) -> Iterator[None]:
        with self._lock:
            self._n_blocks += 1
            if any(library.num_threads > threads for library in _blas().lib_controllers):
                self._restore.enter_context(_blas().limit(limits=threads))
        try:
            yield
        finally:
            with self._lock:
                self._n_blocks -= 1
                if not self._n_blocks:
                    self._restore.close()


blas_limit = _SharedBlasLimit()


@contextmanager
def limit_threads(threads: int | None) -> Iterator[None]:
    """Hold `thread_limit` and BLAS to so many threads. None changes nothing."""
    if threads is None:
        yield
        return
    token = _limit.set(threads)
    try:
        with blas_limit.at_most(threads):
            yield
    finally:
        _limit.reset(token)
