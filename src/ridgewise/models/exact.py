"""Exact kernel ridge regression, in the dual."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ridgewise.engines import Engine, KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.stored import triangle_bytes
from ridgewise.kernels.base import Parameters
from ridgewise.models.base import RowModel, Slope
from ridgewise.solvers.direct import NOT_DEFINITE, NOT_FINITE, DirectSolver, shifted_factor
from ridgewise.solvers.exact import ExactSolver, Method
from ridgewise.solvers.many_ridges import SpectralSolutions, decomposes
from ridgewise.solvers.problem import Problem, RidgeSystem, ridges
from ridgewise.solvers.spectrum import Spectrum
from ridgewise.tuning.hypergradients import ROWS, exact_hypergradient
from ridgewise.tuning.row_gradients import RowGradient
from ridgewise.tuning.tight import TIGHT, checked
from ridgewise.uncertainty import bounds
from ridgewise.uncertainty.posterior import FactorPosterior, Posterior, SpectralPosterior, spectral_variances
from ridgewise.uncertainty.slopes import expansion_slopes

# A direct solve's bound that is below this share of the targets' std is not worth a factor to tighten.
_TIGHT_ENOUGH = 1e-5
# A ridge takes its posterior from a decomposition if it is this many digits above that one's rounding.
_SPECTRAL_DIGITS = 6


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
        spectrum: Spectrum | None = None,
    ) -> Self:
        """Solve until each output's predictions are within its `tolerance`, from the coefficients `start`.

        A `spectrum` of the problem's rows and weights saves factoring the matrix for each ridge.
        """
        operator = problem.operator(engine)
        # A precomputed matrix is taken on trust: passing it as a kernel claims as much.
        semidefinite = operator.positive_semidefinite or problem.kernel is None
        if method.solver == "iterative" and not (semidefinite and problem.alpha.all()):
            raise ValueError(
                "solver='iterative' needs alpha > 0 and a kernel that is known to be positive "
                "semidefinite. Use solver='auto' or 'direct'."
            )
        if spectrum is None and semidefinite and decomposes(operator, problem.alpha, method):
            spectrum = Spectrum.of(operator, problem.weights)
        at_once = None if spectrum is None else SpectralSolutions(spectrum, operator, problem)
        coefficients, residual = np.empty(problem.Y.shape), np.empty(problem.Y.shape)
        size, by_factor = np.full((2, len(tolerance)), np.inf)
        iterations, solvers = 0, set[str]()
        for alpha, outputs in ridges(problem.alpha):
            system, Y = RidgeSystem(operator, alpha / problem.weights), problem.Y[:, outputs]
            if not np.isfinite(system.amplitude).all():
                raise ValueError(NOT_FINITE)
            threshold = bounds.residual_threshold(system, tolerance[outputs])
            solution = None if at_once is None else at_once.solution(system, outputs, threshold)
            if solution is None:
                solver = ExactSolver(system, len(outputs), method)
                solution = solver.solve(Y, threshold, None if start is None else start[:, outputs])
                if semidefinite and solver.factor and not (alpha and (solution.size <= threshold).all()):
                    in_targets = bounds.target_rounding(problem.with_targets(Y), offset[outputs])
                    by_factor[outputs] = bounds.size_by_factor(system, solver.factor, solution, in_targets)
                del solver  # one factor at a time
            coefficients[:, outputs], residual[:, outputs] = solution.coefficients, solution.residual
            # An indefinite matrix disproves a precomputed kernel; for a known one it is only rounding.
            if system.noise.all() and (
                operator.positive_semidefinite or (semidefinite and solution.definite)
            ):
                size[outputs] = solution.size
            iterations, solvers = max(iterations, solution.iterations), solvers | {solution.solver}
        if "iterative" not in solvers:  # whose pointwise bound needs the size as the ridge measures it
            size = np.fmin(size, by_factor)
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

    def _predict(self, engine: Engine, X: Any) -> np.ndarray:
        return self.operator(engine).cross(X).product(self.coefficients)

    def in_single_precision(self, engine: Engine) -> Self:
        return self._with_single_operator(engine)

    def gradient(self, engine: Engine, X: Any) -> np.ndarray:
        return expansion_slopes(self._differentiable(engine, X), self.coefficients)

    def _error_bound(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray | float:
        if np.isinf(self.size).all():
            return np.inf
        test, prior = self._test(engine, X, diagonal)
        amplitude = np.sqrt(np.abs(prior))[:, None]
        bound = _scaled(amplitude, self.size / 2)
        for alpha, outputs in ridges(self.problem.alpha):
            if len(proved := outputs[np.isfinite(self.size[outputs])]):
                tighter = self._pointwise_bound(engine, test, prior, alpha, proved)
                bound[:, proved] = np.fmin(bound[:, proved], tighter)
        return bound + amplitude * self.rounding

    def _pointwise_bound(
        self, engine: Engine, test: KernelOperator, prior: np.ndarray, alpha: float, outputs: np.ndarray
    ) -> np.ndarray | float:
        system, residual, size = self._system(engine, alpha), self.residual[:, outputs], self.size[outputs]
        if self.solver == "iterative":
            search = self.search(engine)
            return bounds.pointwise_bound(test, search, system.noise, residual, size) if search else np.inf
        Y = self.problem.Y[:, outputs]
        loose = (self.amplitude * size > _TIGHT_ENOUGH * bounds.target_scale(Y, self.problem.weights)).any()
        if not (loose and engine.affords(triangle_bytes(len(Y)))):
            return np.inf
        factor = self._factor(engine, alpha) or self._shifted_factor(engine, alpha)
        in_targets = bounds.target_rounding(self.problem.with_targets(Y), self.offset[outputs])
        solution = self.coefficients[:, outputs], residual, size
        return bounds.bound_by_factor(system, factor, test, prior, solution, in_targets)

    def _factor(self, engine: Engine, alpha: float) -> Cholesky | None:
        system = self._system(engine, alpha)
        return self.cached(engine, ("factor", alpha), lambda: DirectSolver(system, checked=False).factor)

    def _shifted_factor(self, engine: Engine, alpha: float) -> Cholesky:
        return self.cached(engine, ("shifted", alpha), lambda: shifted_factor(self._system(engine, alpha)))

    def _spectrum(self, engine: Engine) -> tuple[Spectrum | None, np.ndarray]:
        """A decomposition if the ridges are many, and which outputs it serves."""

        def make() -> tuple[Spectrum | None, np.ndarray]:
            train, alpha = self.operator(engine), self.problem.alpha
            if self.solver != "direct" or not decomposes(train, alpha, Method("direct")):
                return None, np.zeros(len(alpha), bool)
            spectrum = Spectrum.of(train, self.problem.weights)
            return spectrum, spectrum.resolves(alpha, _SPECTRAL_DIGITS) & (spectrum.values[0] + alpha > 0)

        return self.cached(engine, "spectrum", make)

    def _condition(self, engine: Engine, alpha: float) -> Posterior:
        outputs = self.problem.alpha == alpha
        spectrum, served = self._spectrum(engine)
        if spectrum is not None and served[outputs].all():
            return SpectralPosterior(spectrum, alpha)
        if self.solver == "direct" and (factor := self._factor(engine, alpha)):
            return FactorPosterior(factor)
        if not (self.operator(engine).positive_semidefinite or np.isfinite(self.size[outputs]).all()):
            raise ValueError(NOT_DEFINITE)
        if self.solver == "direct":
            return FactorPosterior(self._shifted_factor(engine, alpha))
        return super()._condition(engine, alpha)

    def _variance(self, engine: Engine, X: Any, diagonal: np.ndarray | None) -> np.ndarray:
        spectrum, served = self._spectrum(engine)
        if spectrum is None or not served.any():
            return super()._variance(engine, X, diagonal)
        test, prior = self._test(engine, X, diagonal)
        variance = np.empty((len(prior), len(served)))
        distinct, of_output = np.unique(self.problem.alpha[served], return_inverse=True)
        variance[:, served] = spectral_variances(spectrum, distinct, test, prior)[:, of_output]
        for alpha, outputs in ridges(self.problem.alpha):
            if not served[outputs].all():
                variance[:, outputs] = self.posterior(engine, alpha).variance(test, prior)[:, None]
        return variance

    def hypergradient(
        self, engine: Engine, X: Any, slope: Slope, alpha: float, outputs: np.ndarray
    ) -> Parameters:
        train, system = self.operator(engine), self._system(engine, alpha)
        method = Method(solver="auto" if self.solver == "iterative" else "direct")
        solver, validation = ExactSolver(system, len(outputs), method), train.cross(X)

        def solve(B: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
            threshold = TIGHT * system.norm(B)
            solution = solver.solve(B, threshold, start)
            return checked(solution, system.norm(solution.residual), threshold)

        coefficients = solve(self.problem.Y[:, outputs], self.coefficients[:, outputs])
        in_predictions = slope(validation.product(coefficients), outputs)
        adjoint = solve(validation.transposed().product(in_predictions))
        kernel, weights = self.problem.kernel, self.problem.weights

        def influence(points: Any) -> tuple[np.ndarray, np.ndarray]:
            assert kernel is not None
            fitted, undone = np.hsplit(train.cross(points).product(np.hstack([coefficients, adjoint])), 2)
            return fitted, (engine.operator(kernel, points, X).product(in_predictions) - undone) / alpha

        # A row's own error is `alpha * coefficient / weight`, which no subtraction gives as accurately.
        in_weights = alpha * np.vecdot(adjoint, coefficients) / weights / weights
        Y, known = self.problem.Y[:, outputs], kernel is not None and alpha > 0
        rows = RowGradient(weights, Y, in_weights, adjoint.sum(axis=0), influence if known else None)
        gradient = exact_hypergradient(
            train, validation, weights, coefficients, in_predictions, lambda _: adjoint
        )
        return gradient | {ROWS: rows}


def _scaled(amplitude: Any, radius: np.ndarray) -> np.ndarray:
    """`amplitude * radius`, where no proof stays no proof even at amplitude zero."""
    return np.where(np.isinf(radius), np.inf, amplitude * np.where(np.isinf(radius), 0, radius))
