"""The local model, which stores its rows and solves when it predicts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.operator import spans
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope
from ridgewise.solvers.direct import NOT_DEFINITE
from ridgewise.solvers.local import krige, nearest_columns
from ridgewise.solvers.problem import Problem, ridges
from ridgewise.tuning.hypergradients import ROWS, local_hypergradient
from ridgewise.tuning.row_gradients import RowGradient
from ridgewise.uncertainty.conditioning import condition
from ridgewise.uncertainty.posterior import Posterior
from ridgewise.uncertainty.slopes import local_slopes

# Neighbour indices held at once.
_BATCH = 4_000_000


def local_bytes(neighbours: int) -> float:
    """The working memory of a batch of local solves."""
    return 4000.0 * neighbours**2


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalModel(RowModel):
    """Each prediction is exact KRR on the point's `n_neighbors` nearest rows.

    The std is given all rows. In models of format 1, which have `neighbours_std`, it is given only those.
    """

    n_neighbors: int
    neighbours_std: bool = False

    @classmethod
    def of(cls, engine: Engine, problem: Problem, offset: np.ndarray, n_neighbors: int) -> Self:
        """Hold the rows, ready to be searched."""
        count = min(n_neighbors, len(problem))
        engine.require_memory(local_bytes(count), f"Local models of {count:,} rows", "Lower n_neighbors.")
        model = cls(offset=offset, solver="direct", iterations=1, problem=problem, n_neighbors=count)
        # This builds the search tree of a large table, and an unsuitable kernel fails now and not later.
        nearest_columns(model.operator(engine).cross(problem.X[:64]), 1, model.search(engine))
        return model

    def _around(self, engine: Engine, X: Any) -> tuple[KernelOperator, np.ndarray]:
        test = self.operator(engine).cross(X)
        return test, nearest_columns(test, self.n_neighbors, self.search(engine))

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        problem = self.problem
        out = np.empty((X.shape[0], len(problem.alpha)))
        for rows in spans(X.shape[0], _BATCH // self.n_neighbors):
            test, neighbours = self._around(engine, X[rows])
            for alpha, outputs in ridges(problem.alpha):
                kriging = krige(test, neighbours, alpha / problem.weights)
                for output in outputs:
                    out[rows, output] = np.vecdot(kriging.weights, problem.Y[neighbours, output])
        return out

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        """With each point's neighbours held fixed."""
        problem = self.problem
        out = np.empty((*X.shape, len(problem.alpha)))
        for rows in spans(X.shape[0], _BATCH // (self.n_neighbors * len(problem.alpha)) + 1):
            test, neighbours = self._around(engine, X[rows])
            for alpha, outputs in ridges(problem.alpha):
                solved = krige(
                    test, neighbours, alpha / problem.weights, problem.Y[:, outputs][neighbours]
                ).solved
                for output, coefficients in zip(outputs, np.moveaxis(solved, 2, 0), strict=True):
                    out[rows, :, output] = local_slopes(
                        test, neighbours, np.pad(coefficients, ((0, 0), (0, 1)))
                    )
        return out

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        if not self.neighbours_std:
            return super()._variance(engine, X, diagonal)
        (test, neighbours), variance = self._around(engine, X), np.empty((X.shape[0], len(self.offset)))
        for alpha, outputs in ridges(self.problem.alpha):
            variance[:, outputs] = krige(test, neighbours, alpha / self.problem.weights).variance[:, None]
        return variance

    def _condition(self, engine: Engine, alpha: float) -> Posterior:
        if self.neighbours_std:
            raise ValueError(
                "This local model was saved with a std that has no joint posterior. Fit it again."
            )
        system = self._system(engine, alpha)
        if not system.operator.positive_semidefinite:
            raise ValueError(NOT_DEFINITE)
        return condition(system, self.search(engine), can_solve=len(self.problem) <= engine.exact_rows)

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        (validation, neighbours), weights = self._around(engine, X), self.problem.weights
        targets = self.problem.Y[:, outputs][neighbours]
        kriging = krige(validation, neighbours, alpha / weights, targets)
        in_predictions = slope(kriging.mean(targets), outputs)
        by_neighbour = kriging.weights * np.vecdot(kriging.solved, in_predictions[:, None])
        in_weights = (
            alpha * np.bincount(neighbours.ravel(), by_neighbour.ravel(), len(weights)) / weights / weights
        )
        in_shift = kriging.weights.sum(axis=1) @ in_predictions
        rows = RowGradient(weights, self.problem.Y[:, outputs], in_weights, in_shift)
        return local_hypergradient(validation, neighbours, weights, kriging, in_predictions) | {ROWS: rows}
