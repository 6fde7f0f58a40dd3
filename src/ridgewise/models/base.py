"""The interface of a fitted model. Targets and predictions are (rows, outputs)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import spans
from ridgewise.kernels import Kernel
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.problem import Problem

Value = TypeVar("Value")
# Takes centred predictions and which outputs they are, and returns the loss's gradient in them.
Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Each batch is copied a few times on its way into the kernel's coordinates.
_BATCH = 100_000


class Transient(dict[Hashable, Any]):
    """What belongs to this process and is no part of a model: pickling and deep copies leave it empty."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Transient, ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """`offset` plus a function that was fitted to the targets less that offset."""

    offset: np.ndarray
    solver: str
    iterations: int
    _cache: Transient = field(default_factory=Transient, init=False, repr=False)

    @property
    @abstractmethod
    def hyperparameters(self) -> tuple[Kernel | None, np.ndarray]:
        """The kernel, which is None if it was precomputed, and each output's ridge."""

    @property
    @abstractmethod
    def points(self) -> Any:
        """The points that predictions expand over."""

    @abstractmethod
    def _make_operator(self, engine: Engine) -> KernelOperator: ...

    @abstractmethod
    def _predict(self, engine: Engine, X: Any) -> np.ndarray: ...

    @abstractmethod
    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray: ...

    def _error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray | float:
        return np.inf

    @abstractmethod
    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        """The hypergradient of a loss at X, through the outputs that share `alpha`."""

    @property
    def solve_error(self) -> np.ndarray:
        """The part of the certificate that a tighter solve or a larger ridge can shrink."""
        return np.full(len(self.offset), np.inf)

    @property
    def certificate(self) -> np.ndarray:
        """For each output, a bound on every prediction's distance from exact KRR."""
        return self.solve_error + self._offset_rounding

    @property
    def _offset_rounding(self) -> np.ndarray:
        return 4 * np.finfo(np.float64).eps * np.abs(self.offset)

    def predict(self, engine: Engine, X: Any) -> np.ndarray:
        """The prediction for each row of X."""
        batches = [X] if X.shape[0] <= _BATCH else (X[rows] for rows in spans(X.shape[0], _BATCH))
        return np.vstack([self._predict(engine, batch) for batch in batches]) + self.offset

    def variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None = None) -> np.ndarray:
        """The posterior variance in the kernel's units, or an upper bound on it."""
        return self._in_batches(self._variance, engine, X, diagonal)

    def error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None = None) -> np.ndarray:
        """A bound on each prediction's distance from exact KRR; inf where there is no proof."""
        return self._in_batches(self._error_bound, engine, X, diagonal) + self._offset_rounding

    def _in_batches(
        self, method: Callable[..., Any], engine: Engine, X: Any, diagonal: np.ndarray | None
    ) -> np.ndarray:
        """Bounds and variances hold some dozens of numbers for each row and output while they work."""
        out = np.empty((X.shape[0], len(self.offset)))
        for rows in spans(len(out), max(500, 30_000 // out.shape[1])):
            out[rows] = method(engine, X[rows], None if diagonal is None else diagonal[rows])
        return out

    def cached(self, engine: Engine, name: Hashable, make: Callable[[], Value]) -> Value:
        """A value that is costly to derive, kept for as long as the engine's settings stay the same."""
        settings = type(engine), vars(engine)
        known, values = self._cache.get("entry", (None, {}))
        if known != settings:
            values = {}
            self._cache["entry"] = settings, values
        if name not in values:
            values[name] = make()
        return values[name]

    def operator(self, engine: Engine) -> KernelOperator:
        """The symmetric operator of `points`."""
        return self.cached(engine, "operator", lambda: self._make_operator(engine))

    def search(self, engine: Engine) -> NeighbourSearch | None:
        """A search among `points` in the kernel's metric, if it has one."""

        def make() -> NeighbourSearch | None:
            metric = self.operator(engine).metric()
            return None if metric is None else NeighbourSearch(metric[1])

        return self.cached(engine, "search", make)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowModel(Model):
    """A model that holds all its training rows. The targets of `problem` are less the offset."""

    problem: Problem

    @property
    def hyperparameters(self) -> tuple[Kernel | None, np.ndarray]:
        return self.problem.kernel, self.problem.alpha

    @property
    def points(self) -> Any:
        return self.problem.X

    def _make_operator(self, engine: Engine) -> KernelOperator:
        return self.problem.operator(engine)
