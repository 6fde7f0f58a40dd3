"""The CPU engine: threads, a memory budget, and the operator that suits each kernel."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from ridgewise.engines import memory
from ridgewise.engines.composite import MappedOperator, OpaqueOperator, ProductOperator, SumOperator
from ridgewise.engines.elementary import ElementaryOperator, LinearOperator
from ridgewise.engines.low_rank import LowRank
from ridgewise.engines.operator import KernelOperator, spans
from ridgewise.engines.sparse import SparseLinear, SparseOperator, stays_sparse
from ridgewise.engines.stationary import StationaryOperator
from ridgewise.engines.threads import Result, Task, ordered_map, serial_blas, thread_count
from ridgewise.kernels import Kernel, Linear, Product, Sum
from ridgewise.kernels.base import Elementary, Mapped, Opaque
from ridgewise.kernels.stationary import Stationary

# Multiply-adds below which NumPy finishes sooner than Numba loads.
_WORTH_COMPILING = 3e7
# Requests below this are not worth asking the operating system about.
_TRIVIAL_BYTES = 50e6
# The share of all memory to plan with, unless the user gives a budget.
_DEFAULT_SHARE = 0.6
_PIECE = 2**16


class Engine:
    """Makes kernel operators and runs their work. Use it as a context manager around that work.

    `repeats` says how many like-sized jobs are coming, so that many small ones are compiled too.
    """

    # The most rows that an Auto estimator solves exactly: about a minute's work on a laptop.
    exact_rows = 60_000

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

    def operator(self, kernel: Kernel, X: Any, Z: Any = None, dtype: Any = np.float64) -> KernelOperator:
        """The matrix K(X, Z), or the symmetric K(X, X). Points are float64 arrays or CSR arrays."""
        if Z is not None:
            return self.operator(kernel, Z, dtype=dtype).cross(X)
        if isinstance(kernel, Elementary):
            return self.elementary(kernel, X, np.dtype(dtype))
        if isinstance(kernel, Mapped):
            mapped = self.by_rows(kernel.transform, X)
            return MappedOperator(kernel, X, self.operator(kernel.inner, mapped, dtype=dtype))
        if isinstance(kernel, Sum | Product):
            parts = [self.operator(part, X, dtype=dtype) for part in kernel.kernels]
            return SumOperator(kernel, parts) if isinstance(kernel, Sum) else ProductOperator(kernel, parts)
        if isinstance(kernel, Opaque):
            return OpaqueOperator(self, kernel, X)
        raise TypeError(f"{type(kernel).__name__} is not one of the kernels in ridgewise.kernels.")

    def elementary(self, kernel: Elementary, X: Any, dtype: np.dtype) -> KernelOperator:
        """The symmetric operator of one formula: the only part that another device replaces."""
        if stays_sparse(kernel, X):
            return (SparseLinear if isinstance(kernel, Linear) else SparseOperator)(self, kernel, X)
        if isinstance(kernel, Stationary):
            return StationaryOperator(self, kernel, X, dtype)
        return (LinearOperator if isinstance(kernel, Linear) else ElementaryOperator)(self, kernel, X, dtype)

    def low_rank(self, operator: KernelOperator, capacity: int) -> LowRank:
        """Room for a partial Cholesky factor of a symmetric operator."""
        return LowRank(operator, capacity)

    def factor_room(self, operator: KernelOperator) -> float:
        """The bytes that this factor may take on a device, or zero if it is held in host memory."""
        return 0.0

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        return ordered_map(function, tasks, self.threads)

    def each(self, function: Callable[[Task], object], tasks: Sequence[Task]) -> None:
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
