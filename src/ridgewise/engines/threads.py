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
_this_thread = threading.local()


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is None:
        requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        return min(int(requested), _cpu_count()) if requested.isdigit() and int(requested) else _cpu_count()
    if n_jobs == 0:
        raise ValueError("n_jobs cannot be 0: give a number of threads, or -1 for all cores.")
    return n_jobs if n_jobs > 0 else max(1, _cpu_count() + 1 + n_jobs)


def _start_worker() -> None:
    _this_thread.in_pool = True
    _set_threads(per_thread=True)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "ridgewise", initializer=_start_worker)


def _submit(function: Callable[[Task], Result], task: Task, threads: int) -> Future[Result]:
    try:
        return _pool(threads).submit(function, task)
    except RuntimeError as error:
        # Any other refusal may have left the task in the queue, and it must not run twice.
        if "cannot schedule" not in str(error):
            raise
    # Python closes every pool when the main thread ends, though other threads and exit handlers go on.
    done: Future[Result] = Future()
    done.set_result(function(task))
    return done


def ordered_map(function: Callable[[Task], Result], tasks: Sequence[Task], threads: int) -> Iterator[Result]:
    """Start the tasks in order, and yield their results in order, with few of them held at once."""
    if threads == 1 or len(tasks) < 2 or getattr(_this_thread, "in_pool", False):
        yield from map(function, tasks)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(_submit(function, task, threads))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _libraries(per_thread: bool) -> list[Any]:
    """The BLAS libraries whose limit holds for the calling thread only, or else for the whole process."""
    return [
        library
        for library in ThreadpoolController().select(user_api="blas").lib_controllers
        if per_thread
        == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _set_threads(per_thread: bool, counts: list[int] | None = None) -> list[int]:
    """Set each library to its count, or to one, and return the counts that they had."""
    libraries = _libraries(per_thread)
    before = [library.get_num_threads() for library in libraries]
    for library, count in zip(libraries, counts or [1] * len(libraries), strict=True):
        library.set_num_threads(count)
        # Otherwise threadpoolctl would ignore every thread but the first that set OpenBLAS's limit.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()
    return before


class _SerialBlas:
    """Counts its holders, since a limit can be process-wide and concurrent fits end in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._shared: list[int] = []

    def acquire(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._shared = _set_threads(per_thread=False)
            self._holders += 1
        vars(_this_thread).setdefault("limits", []).append(_set_threads(per_thread=True))

    def release(self) -> None:
        _set_threads(True, _this_thread.limits.pop())
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                _set_threads(False, self._shared)

    def after_fork(self) -> None:
        self._lock = threading.Lock()


serial_blas = _SerialBlas()

if hasattr(os, "register_at_fork"):
    # A child inherits the pools and the lock, but not their threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=serial_blas.after_fork)
