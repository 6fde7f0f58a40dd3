"""The local model, which stores its rows and solves when it predicts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.operator import spans
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope
from ridgewise.solvers.local import krige, nearest_columns
from ridgewise.solvers.problem import Problem, ridges
from ridgewise.tuning.hypergradients import local_hypergradient

# Neighbour indices held at once.
_BATCH = 4_000_000


def local_bytes(neighbours: int) -> float:
    """The working memory of a batch of local solves."""
    return 4000.0 * neighbours**2


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalModel(RowModel):
    """Each prediction is exact KRR on the point's `n_neighbors` nearest rows."""

    n_neighbors: int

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

    def _posterior(self, engine: Engine, X: Any) -> np.ndarray:
        """The mean and the variance, stacked."""
        problem = self.problem
        out = np.empty((2, X.shape[0], len(problem.alpha)))
        for rows in spans(X.shape[0], _BATCH // self.n_neighbors):
            test, neighbours = self._around(engine, X[rows])
            for alpha, outputs in ridges(problem.alpha):
                kriging = krige(test, neighbours, alpha / problem.weights)
                for output in outputs:
                    out[0, rows, output] = np.vecdot(kriging.weights, problem.Y[neighbours, output])
                    out[1, rows, output] = kriging.variance
        return out

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return self._posterior(engine, X)[0]

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        return self._posterior(engine, X)[1]

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        (validation, neighbours), weights = self._around(engine, X), self.problem.weights
        targets = self.problem.Y[:, outputs][neighbours]
        kriging = krige(validation, neighbours, alpha / weights, targets)
        in_predictions = slope(kriging.mean(targets), outputs)
        return local_hypergradient(validation, neighbours, weights, kriging, in_predictions)
