"""The exact model under a likelihood other than least squares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope
from ridgewise.models.exact import ExactModel
from ridgewise.solvers.likelihoods import LIKELIHOODS, Likelihood
from ridgewise.solvers.newton import NewtonSolver
from ridgewise.solvers.problem import Problem, RidgeSystem, weighted_mean
from ridgewise.uncertainty.bounds import prediction_rounding
from ridgewise.uncertainty.posterior import Posterior
from ridgewise.uncertainty.slopes import expansion_slopes

# Flatter rows say nothing about the posterior, and would only make its system overflow.
_LEAST_CURVATURE = 1e-8


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkedModel(RowModel):
    """Everything is on the scale of the `link`, except that `problem` holds the targets as they are.

    `fitted` are the predictions for the training rows, `distance` bounds `|f - f*|`, `rounding` is a
    prediction's, and `amplitude` is the largest `sqrt(k(x, x))` among the training rows.
    """

    link: str
    coefficients: np.ndarray
    fitted: np.ndarray
    distance: float
    rounding: np.ndarray
    amplitude: float

    @classmethod
    def of(
        cls, engine: Engine, problem: Problem, link: str, tolerance: float, start: np.ndarray | None = None
    ) -> Self:
        """Solve until predictions are within `tolerance`, from the coefficients `start`."""
        likelihood, operator = LIKELIHOODS[link], problem.operator(engine)
        offset = likelihood.of_mean(weighted_mean(problem.Y, problem.weights))
        solver = NewtonSolver(operator, likelihood, problem.Y, problem.weights, problem.alpha[0], offset)
        amplitude = float(solver.amplitude.max())
        solution, distance = solver.solve(0.97 * tolerance / max(amplitude, 1e-100), start)
        return cls(
            offset=offset,
            solver=solver.name,
            iterations=solver.steps,
            problem=problem,
            link=link,
            coefficients=solution.coefficients,
            fitted=offset + solution.fitted,
            distance=distance,
            rounding=prediction_rounding(RidgeSystem(operator, problem.weights), solution.coefficients),
            amplitude=amplitude,
        )

    @property
    def likelihood(self) -> Likelihood:
        """The loss that the link belongs to."""
        return LIKELIHOODS[self.link]

    @property
    def solve_error(self) -> np.ndarray:
        return self.amplitude * (self.distance + self.rounding)

    @cached_property
    def working(self) -> ExactModel:
        """The ridge problem of a Newton step from the solution. Its posterior is Laplace's approximation."""
        problem, curvature = self.problem, self.likelihood.curvature(self.fitted).mean(axis=1)
        weights = problem.weights * np.maximum(curvature, _LEAST_CURVATURE * curvature.max())
        Y = self.fitted - self.offset + self.coefficients * problem.alpha / weights[:, None]
        return ExactModel(
            offset=self.offset,
            solver=self.solver,
            iterations=self.iterations,
            problem=replace(problem, Y=Y, weights=weights),
            coefficients=self.coefficients,
            residual=np.zeros(Y.shape),
            size=np.full(Y.shape[1], np.inf),
            rounding=self.rounding,
            amplitude=self.amplitude,
        )

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return self.operator(engine).cross(X).product(self.coefficients)

    def _error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        prior = self.operator(engine).cross(X).diagonal()
        return np.sqrt(np.abs(prior))[:, None] * (self.distance + self.rounding)

    def _condition(self, engine: Engine, alpha: float) -> Posterior:
        return self.working.posterior(engine, alpha)

    def in_single_precision(self, engine: Engine) -> Self:
        return self._with_single_operator(engine)

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        return expansion_slopes(self._differentiable(engine, X), self.coefficients)

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        raise ValueError(f"This member has a {self.link} link, and hypergradient is for squared errors.")
