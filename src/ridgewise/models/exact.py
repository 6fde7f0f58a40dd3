"""Exact kernel ridge regression, in the dual."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope
from ridgewise.solvers.direct import NOT_FINITE, DirectSolver
from ridgewise.solvers.exact import ExactSolver, Method
from ridgewise.solvers.problem import Problem, RidgeSystem, ridges
from ridgewise.tuning.hypergradients import exact_hypergradient
from ridgewise.tuning.tight import TIGHT, checked
from ridgewise.uncertainty import bounds, posterior


@dataclass(frozen=True, eq=False, kw_only=True)
class ExactModel(RowModel):
    """By output: `size` is the residual's, or inf without a proof; `rounding` is a prediction's.

    `amplitude` is the largest `sqrt(k(x, x))` among the training rows.
    """

    coefficients: np.ndarray
    residual: np.ndarray
    size: np.ndarray
    rounding: np.ndarray
    amplitude: float

    @classmethod
    def of(
        cls,
        engine: Engine,
        problem: Problem,
        offset: np.ndarray,
        tolerance: np.ndarray,
        method: Method,
        start: np.ndarray | None = None,
    ) -> Self:
        """Solve until each output's predictions are within its `tolerance`, from the coefficients `start`."""
        operator = problem.operator(engine)
        # A precomputed matrix is taken on trust: passing it as a kernel claims as much.
        semidefinite = operator.positive_semidefinite or problem.kernel is None
        if method.solver == "iterative" and not (semidefinite and problem.alpha.all()):
            raise ValueError(
                "solver='iterative' needs alpha > 0 and a kernel that is known to be positive "
                "semidefinite. Use solver='auto' or 'direct'."
            )
        coefficients, residual = np.empty(problem.Y.shape), np.empty(problem.Y.shape)
        size, iterations, solvers = np.empty(len(tolerance)), 0, set[str]()
        for alpha, outputs in ridges(problem.alpha):
            system = RidgeSystem(operator, alpha / problem.weights)
            if not np.isfinite(system.amplitude).all():
                raise ValueError(NOT_FINITE)
            solution = ExactSolver(system, len(outputs), method).solve(
                problem.Y[:, outputs],
                bounds.residual_threshold(system, tolerance[outputs]),
                None if start is None else start[:, outputs],
            )
            coefficients[:, outputs], residual[:, outputs] = solution.coefficients, solution.residual
            # An indefinite matrix disproves a precomputed kernel; for a known one it is only rounding.
            proved = system.noise.all() and (
                operator.positive_semidefinite or (semidefinite and solution.definite)
            )
            size[outputs] = solution.size if proved else np.inf
            iterations, solvers = max(iterations, solution.iterations), solvers | {solution.solver}
        return cls(
            solver="iterative" if "iterative" in solvers else "direct",
            iterations=iterations,
            problem=problem,
            coefficients=coefficients,
            residual=residual,
            offset=offset,
            size=size + bounds.centring_size(problem, offset),
            rounding=bounds.prediction_rounding(system, coefficients),
            amplitude=float(system.amplitude.max()),
        )

    @property
    def solve_error(self) -> np.ndarray:
        return _scaled(self.amplitude, self.size / 2 + self.rounding)

    def _test(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> tuple[KernelOperator, np.ndarray]:
        test = self.operator(engine).cross(X)
        return test, test.diagonal() if diagonal is None else diagonal

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return self.operator(engine).cross(X).product(self.coefficients)

    def _error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray | float:
        if np.isinf(self.size).all():
            return np.inf
        test, prior = self._test(engine, X, diagonal)
        amplitude = np.sqrt(np.abs(prior))[:, None]
        bound = _scaled(amplitude, self.size / 2)
        # A direct solve's bound is mostly rounding, which neighbours do not tighten.
        if self.solver == "iterative" and (search := self.search(engine)):
            for alpha, outputs in ridges(np.where(np.isfinite(self.size), self.problem.alpha, 0)):
                if alpha:
                    noise, residual = alpha / self.problem.weights, self.residual[:, outputs]
                    tighter = bounds.pointwise_bound(test, search, noise, residual, self.size[outputs])
                    bound[:, outputs] = np.fmin(bound[:, outputs], tighter)
        return bound + amplitude * self.rounding

    def _factor(self, engine: Engine, alpha: float) -> Cholesky | None:
        system = RidgeSystem(self.operator(engine), alpha / self.problem.weights)
        return self.cached(engine, ("factor", alpha), lambda: DirectSolver(system, checked=False).factor)

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        train, (test, prior) = self.operator(engine), self._test(engine, X, diagonal)
        variance = np.empty((len(prior), len(self.size)))
        for alpha, outputs in ridges(self.problem.alpha):
            factor = self._factor(engine, alpha) if self.solver == "direct" else None
            if factor is not None:
                each = posterior.exact_variance(test, prior, factor)
            elif train.positive_semidefinite or np.isfinite(self.size[outputs]).all():
                noise = alpha / self.problem.weights
                each = posterior.variance_bound(train, test, prior, noise, self.search(engine))
            else:
                raise ValueError("There is no posterior std: the kernel matrix is not positive definite.")
            variance[:, outputs] = each[:, None]
        return variance

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        train, weights = self.operator(engine), self.problem.weights
        system = RidgeSystem(train, alpha / weights)
        method = Method(solver="auto" if self.solver == "iterative" else "direct")
        solver, validation = ExactSolver(system, len(outputs), method), train.cross(X)

        def solve(B: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
            threshold = TIGHT * system.norm(B)
            solution = solver.solve(B, threshold, start)
            return checked(solution, system.norm(solution.residual), threshold)

        coefficients = solve(self.problem.Y[:, outputs], self.coefficients[:, outputs])
        in_predictions = slope(validation.product(coefficients), outputs)
        return exact_hypergradient(train, validation, weights, coefficients, in_predictions, solve)


def _scaled(amplitude: Any, radius: np.ndarray) -> np.ndarray:
    """`amplitude * radius`, where no proof stays no proof even at amplitude zero."""
    return np.where(np.isinf(radius), np.inf, amplitude * np.where(np.isinf(radius), 0, radius))
