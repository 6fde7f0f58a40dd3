"""The interface of a fitted model. Targets and predictions are (rows, outputs)."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import spans
from ridgewise.kernels import Kernel
from ridgewise.kernels.base import Parameters
from ridgewise.kernels.mapped import dense
from ridgewise.solvers.problem import Problem, RidgeSystem, ridges
from ridgewise.uncertainty.conditioning import condition
from ridgewise.uncertainty.posterior import Posterior, above_rounding

Value = TypeVar("Value")
# Takes centred predictions and which outputs they are, and returns the loss's gradient in them.
Slope = Callable[[np.ndarray, np.ndarray], np.ndarray]

# Each batch is copied a few times on its way into the kernel's coordinates.
_BATCH = 100_000
# The weights between new points and a model's points that are held at once, for slopes.
_WEIGHTS_AT_ONCE = 10_000_000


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
        """The hypergradient of a loss at X, through the outputs that share `alpha`.

        The names are those of `tuning.hypergradients`.
        """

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
        """The posterior variance of the latent function, in the kernel's units."""
        return self._in_batches(self._variance, engine, X, diagonal)

    def covariance(self, engine: Engine, X: Any) -> np.ndarray:
        """The joint posterior covariance, (outputs, n, n): a read-only view if all outputs share one."""
        raise NotImplementedError(f"A {type(self).__name__} has no joint covariance.")

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        """The slopes of `predict` in X: (n, features, outputs)."""
        raise NotImplementedError(f"A {type(self).__name__} has no slopes of its predictions.")

    def variance_gradient(self, engine: Engine, X: Any) -> np.ndarray:
        """The slopes of `variance` in X: (n, features, outputs)."""
        raise NotImplementedError(f"A {type(self).__name__} has no slopes of its variance.")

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

    def in_single_precision(self, engine: Engine) -> Self:
        """A model whose predictions and slopes may take float32's speed and rounding, on this engine."""
        return self

    def _with_single_operator(self, engine: Engine) -> Self:
        other = replace(self)
        other.cached(engine, "operator", lambda: self.operator(engine).astype(np.float32))
        return other

    def search(self, engine: Engine) -> NeighbourSearch | None:
        """A search among `points` in the kernel's metric, if it has one."""

        def make() -> NeighbourSearch | None:
            metric = self.operator(engine).metric()
            return None if metric is None else NeighbourSearch(metric[1])

        return self.cached(engine, "search", make)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessModel(Model):
    """A model with one Gaussian-process posterior for each ridge, from which all its spreads follow."""

    @abstractmethod
    def _condition(self, engine: Engine, alpha: float) -> Posterior: ...

    def posterior(self, engine: Engine, alpha: float) -> Posterior:
        """The posterior of the outputs whose ridge is `alpha`."""
        return self.cached(engine, ("posterior", alpha), lambda: self._condition(engine, alpha))

    def _test(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> tuple[KernelOperator, np.ndarray]:
        test = self.operator(engine).cross(X)
        return test, test.diagonal() if diagonal is None else diagonal

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        test, prior = self._test(engine, X, diagonal)
        variance = np.empty((len(prior), len(self.offset)))
        for alpha, outputs in ridges(self.hyperparameters[1]):
            variance[:, outputs] = self.posterior(engine, alpha).variance(test, prior)[:, None]
        return variance

    def covariance(self, engine: Engine, X: Any) -> np.ndarray:
        kernel, alphas = self.hyperparameters
        if kernel is None:
            raise ValueError("A covariance needs the kernel among the new points, so not a precomputed one.")
        points, rows = X.shape[0], self.points.shape[0]
        engine.require_memory(
            24.0 * points * rows,
            f"The covariance of {points:,} points, given {rows:,} rows,",
            "Pass fewer points, or use return_std=True.",
        )
        test, prior = self.operator(engine).cross(X), engine.operator(kernel, X).block()

        def of_ridge(alpha: float) -> np.ndarray:
            matrix = self.posterior(engine, alpha).covariance(test, prior)
            matrix = (matrix + matrix.T) / 2
            np.fill_diagonal(matrix, above_rounding(matrix.diagonal(), test, prior.diagonal()))
            return matrix

        return by_ridge(engine, alphas, of_ridge)

    def _differentiable(self, engine: Engine, X: Any) -> KernelOperator:
        """The operator from X to `points`, with slopes in X: that of sparse points has none."""
        kernel, points = self.hyperparameters[0], self.points
        if kernel is None or not sparse.issparse(points):
            return self.operator(engine).cross(X if kernel is None else dense(X))
        size = 32.0 * (points.shape[0] + X.shape[0]) * points.shape[1]
        engine.require_memory(size, "A dense copy of the points, for slopes,", "Use fewer columns.")
        return self.cached(engine, "dense", lambda: engine.operator(kernel, dense(points))).cross(dense(X))

    def variance_gradient(self, engine: Engine, X: Any) -> np.ndarray:
        slopes = np.empty((*X.shape, len(self.offset)))
        for rows in spans(X.shape[0], max(1, _WEIGHTS_AT_ONCE // self.points.shape[0])):
            test = self._differentiable(engine, X[rows])
            for alpha, outputs in ridges(self.hyperparameters[1]):
                slopes[rows, :, outputs] = self.posterior(engine, alpha).variance_slopes(test)[:, :, None]
        return slopes


def by_ridge(engine: Engine, alphas: np.ndarray, of_ridge: Callable[[float], np.ndarray]) -> np.ndarray:
    """Each output's covariance, on a first axis. If they all share a ridge, this is a view of one array."""
    (alpha, outputs), *others = ridges(alphas)
    first = of_ridge(alpha)
    if not others:
        return np.broadcast_to(first, (len(alphas), *first.shape))
    purpose = f"The covariance of {len(first):,} points for {len(alphas):,} outputs"
    engine.require_memory(first.nbytes * len(alphas), purpose, "Pass fewer points, or use return_std=True.")
    out = np.empty((len(alphas), *first.shape))
    out[outputs] = first
    for alpha, outputs in others:
        out[outputs] = of_ridge(alpha)
    return out


@dataclass(frozen=True, eq=False, kw_only=True)
class RowModel(ProcessModel):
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

    def _system(self, engine: Engine, alpha: float) -> RidgeSystem:
        return RidgeSystem(self.operator(engine), alpha / self.problem.weights)

    def _condition(self, engine: Engine, alpha: float) -> Posterior:
        return condition(self._system(engine, alpha), self.search(engine))
