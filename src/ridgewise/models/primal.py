"""Exact kernel ridge regression with a linear kernel, in the primal."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg

from ridgewise.engines import Engine
from ridgewise.engines.cholesky import gram
from ridgewise.engines.operator import ROUNDING, spans
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope, by_ridge
from ridgewise.solvers.primal import PrimalSolver
from ridgewise.solvers.problem import Problem, column_norms, ridges
from ridgewise.tuning.hypergradients import ROWS, primal_hypergradient
from ridgewise.tuning.row_gradients import RowGradient
from ridgewise.uncertainty.bounds import centring_size


@dataclass(frozen=True, eq=False, kw_only=True)
class PrimalModel(RowModel):
    """Predicts by `slopes`, since the dual coefficients cancel badly. `slope_error` bounds each slope's."""

    coefficients: np.ndarray
    slopes: np.ndarray
    slope_error: np.ndarray
    # The largest norm of a training row.
    amplitude: float

    @classmethod
    def of(cls, engine: Engine, problem: Problem, offset: np.ndarray, tolerance: np.ndarray) -> Self:
        """Solve directly. `tolerance` only says how fine a bound is worth computing."""
        X, weights = problem.X, problem.weights[:, None]
        slopes, error = np.empty((2, X.shape[1], len(tolerance)))
        coefficients, reach = np.empty(problem.Y.shape), np.sqrt(problem.operator(engine).diagonal().max())
        for alpha, outputs in ridges(problem.alpha):
            solver, Y = PrimalSolver(engine, X, problem.weights, alpha), problem.Y[:, outputs]
            own, gradient = solver.solve(Y)
            slopes[:, outputs] = own
            if not alpha:
                # The dual coefficients of least norm that give these slopes.
                coefficients[:, outputs], error[:, outputs] = (
                    weights * (X @ solver.apply_inverse(own)),
                    np.inf,
                )
                continue
            coefficients[:, outputs] = weights * (Y - X @ own) / alpha
            # The slopes are off by inv(H) gradient, and H >= alpha. Invert H only if that is too coarse.
            bound = np.broadcast_to(column_norms(gradient) / alpha, own.shape)
            if (reach * column_norms(bound) > 0.01 * tolerance[outputs]).any():
                root = solver.inverse_root()
                bound = np.minimum(bound, 2 * np.abs(root @ root.T) @ gradient)
            error[:, outputs] = bound + ROUNDING * np.abs(own)
        return cls(
            solver="direct",
            iterations=1,
            problem=problem,
            coefficients=coefficients,
            slopes=slopes,
            slope_error=error + centring_size(problem, offset) / 2,
            amplitude=float(reach),
            offset=offset,
        )

    @property
    def solve_error(self) -> np.ndarray:
        proved = self.problem.alpha > 0
        return np.where(proved, self.amplitude * column_norms(np.where(proved, self.slope_error, 0)), np.inf)

    def _solver(self, engine: Engine, alpha: float) -> PrimalSolver:
        problem = self.problem
        return self.cached(engine, alpha, lambda: PrimalSolver(engine, problem.X, problem.weights, alpha))

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return X @ self.slopes

    def _error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        proved = self.problem.alpha > 0
        return np.where(proved, abs(X) @ np.where(proved, self.slope_error, 0), np.inf)

    def _spread(self, engine: Engine, alpha: float) -> np.ndarray:
        """A root of the slopes' posterior covariance."""

        def make() -> np.ndarray:
            root = self._solver(engine, alpha).inverse_root()
            # With no ridge, what is left is the prior variance outside the span of the rows.
            return np.sqrt(alpha) * root if alpha else linalg.null_space(root.T)

        return self.cached(engine, ("spread", alpha), make)

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        variance = np.empty((X.shape[0], len(self.problem.alpha)))
        for alpha, outputs in ridges(self.problem.alpha):
            spread = self._spread(engine, alpha)
            for rows in spans(X.shape[0], 4096):
                variance[rows, outputs] = ((X[rows] @ spread) ** 2).sum(axis=1, keepdims=True)
        return variance

    def covariance(self, engine: Engine, X: Any) -> np.ndarray:
        return by_ridge(
            engine, self.problem.alpha, lambda alpha: gram(engine, (X @ self._spread(engine, alpha)).T)
        )

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        return np.tile(self.slopes, (X.shape[0], 1, 1))

    def variance_gradient(self, engine: Engine, X: Any) -> np.ndarray:
        slopes = np.empty((*X.shape, len(self.offset)))
        for alpha, outputs in ridges(self.problem.alpha):
            spread = self._spread(engine, alpha)
            slopes[:, :, outputs] = 2 * (X @ spread @ spread.T)[:, :, None]
        return slopes

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        problem, slopes = self.problem, self.slopes[:, outputs]
        in_predictions = slope(X @ slopes, outputs)
        adjoint = self._solver(engine, alpha).apply_inverse(X.T @ in_predictions)
        rows = RowGradient.of(
            problem.X,
            problem.Y[:, outputs],
            problem.weights,
            lambda points: (points @ slopes, points @ adjoint),
        )
        return primal_hypergradient(X, slopes, in_predictions, lambda _: adjoint) | {ROWS: rows}
