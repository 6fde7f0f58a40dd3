"""The thread pool that all heavy work runs on.

BLAS is held to one thread meanwhile. Its idle workers spin and would starve ours, its threaded
Cholesky crashes on large matrices, and one thread per call makes results independent of `n_jobs`.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the controller looks for it)
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")

_cpu_count = cache(joblib.cpu_count)  # honours affinity and container quotas
_worker = threading.local()


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        return min(int(requested), _cpu_count()) if requested.isdigit() and int(requested) else _cpu_count()
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0: give a number of threads, or -1 for all cores.")
    return n_jobs if n_jobs > 0 else max(1, _cpu_count() + 1 + n_jobs)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "ridgewise", initializer=setattr, initargs=(_worker, "busy", True))


def ordered_map(function: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    """Start the tasks in order, and yield their results in order, with few of them held at once."""
    if threads == 1 or len(tasks) < 2 or getattr(_worker, "busy", False):
        yield from map(function, tasks)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(_pool(threads).submit(function, task))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Counts its holders, since the limit is process-wide and concurrent fits end in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas().limit(limits=1)
            self._holders += 1

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()

    def after_fork(self) -> None:
        self._lock = threading.Lock()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    # A child inherits the pools and the lock, but not their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.after_fork)
