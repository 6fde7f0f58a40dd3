"""The threads and the memory that operators work with."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ridgewise.engines import memory
from ridgewise.engines.threads import Result, Task, ordered_map, serial_blas, thread_count
from ridgewise.engines.tiles import spans

# Multiply-adds below which NumPy finishes sooner than Numba loads.
_WORTH_COMPILING = 3e7
# Requests below this are not worth asking the operating system about.
_TRIVIAL_BYTES = 50e6
# The share of all memory to plan with, unless the user gives a budget.
_DEFAULT_SHARE = 0.6
_PIECE = 2**16


class MissingDeviceError(ValueError):
    """The device has a valid name, but this machine cannot compute on it."""


class Resources:
    """The part of an engine that runs work. It knows no kernels, so operators can depend on it.

    `repeats` says how many like-sized jobs are coming, so that many small ones are compiled too.
    """

    def __init__(
        self, n_jobs: int | None = None, max_memory: float | str | None = None, repeats: int = 1
    ) -> None:
        self.threads = thread_count(n_jobs)
        self.max_memory = float("inf") if max_memory is None else memory.parse_size(max_memory)
        self.repeats = repeats

    def __enter__(self) -> Self:
        serial_blas.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        serial_blas.release()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """The function's results in the order of the tasks, computed on all threads."""
        return ordered_map(function, tasks, self.threads)

    def each(self, function: Callable[[Task], object], tasks: Sequence[Task]) -> None:
        """`map`, for a function that returns nothing."""
        for _ in self.map(function, tasks):
            pass

    def by_rows(self, function: Callable[[Any], Any], X: Any) -> Any:
        """A function that maps each row alone, on all threads and in pieces that stay in cache."""
        if not isinstance(X, np.ndarray) or X.size <= 2 * _PIECE:
            return function(X)
        first, *others = spans(len(X), _PIECE // X.shape[1] + 1)
        start = function(X[first])
        out = np.empty((len(X), start.shape[1]), start.dtype)
        out[first] = start
        self.each(lambda rows: np.copyto(out[rows], function(X[rows])), others)
        return out

    def compiles(self, work: float) -> bool:
        """Whether a job of this many multiply-adds runs compiled. Only sizes decide, so runs repeat."""
        return work * self.repeats >= _WORTH_COMPILING

    def budget(self) -> float:
        """The bytes to plan with: `max_memory`, or else 60% of the machine's or the container's total.

        It ignores what is free, so it is the measure for every decision that changes the model.
        """
        return self.max_memory if np.isfinite(self.max_memory) else _DEFAULT_SHARE * memory.total_memory()

    def affords(self, size: float) -> bool:
        """Whether this many bytes are within the `budget`."""
        return size <= self.budget()

    def memory_limit(self) -> float:
        """The bytes that are both allowed and free at this moment."""
        return min(self.max_memory, memory.available_memory())

    def fits(self, size: float) -> bool:
        """Whether this many bytes can be had now. Only for choosing between ways to the same result."""
        return size <= min(self.max_memory, _TRIVIAL_BYTES) or size <= self.memory_limit()

    def require_memory(self, size: float, purpose: str, remedy: str) -> None:
        """Raise a `MemoryError` with the numbers, unless this many bytes can be had now."""
        if self.fits(size):
            return
        limit = self.memory_limit()
        needs = f"{purpose} needs {memory.format_size(size)}"
        room = memory.format_size(limit)
        if limit == self.max_memory:
            raise MemoryError(f"{needs}, but max_memory allows {room}. {remedy}")
        raise MemoryError(
            f"{needs}, but this machine can spare {room}. {remedy} "
            "Automatic choices stay within max_memory, if you set it to what is free."
        )
