"""The interface of a fitted model. Targets and predictions are centred, and (rows, outputs)."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.problem import Solution
from ridgewise.solvers.rows import Rows

Value = TypeVar("Value")
# Takes predictions and which outputs they are, and returns the loss's gradient in them.
Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Hypergradients solve to this relative residual: at 1e-3, the one of alpha can be wrong by 100 times.
TIGHT = 1e-10

# Kept beside the fits and not in them, so that saving, pickling and copying never see it.
_caches: WeakKeyDictionary["Fit", tuple[Any, dict[Hashable, Any]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(ABC):
    solver: str
    iterations: int

    @abstractmethod
    def make_operator(self, engine: Engine) -> KernelOperator:
        """The symmetric operator of the points that predictions expand over."""

    @abstractmethod
    def predict(self, engine: Engine, X: Any) -> np.ndarray: ...

    @abstractmethod
    def variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        """The posterior variance, or an upper bound on it."""

    @abstractmethod
    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray, rows: Rows | None
    ) -> Parameters:
        """The hypergradient through the outputs that share `alpha`. `rows` are the training rows."""

    def error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray | float:
        return np.inf

    def cached(self, engine: Engine, name: Hashable, make: Callable[[], Value]) -> Value:
        settings = type(engine), vars(engine)
        known, cache = _caches.get(self, (None, {}))
        if known != settings:
            _caches[self] = settings, (cache := {})
        if name not in cache:
            cache[name] = make()
        return cache[name]

    def operator(self, engine: Engine) -> KernelOperator:
        return self.cached(engine, "operator", lambda: self.make_operator(engine))

    def search(self, engine: Engine) -> NeighbourSearch | None:
        def make() -> NeighbourSearch | None:
            metric = self.operator(engine).metric()
            return None if metric is None else NeighbourSearch(metric[1])

        return self.cached(engine, "search", make)


def checked(solution: Solution, reached: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    """The coefficients of a solve for a hypergradient, with a warning if they are too rough for one."""
    if (reached > 1e5 * threshold).any():
        warnings.warn(
            "The system is too ill-conditioned to solve accurately, so the hypergradient may be wrong. "
            "Raise alpha.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return solution.coefficients
