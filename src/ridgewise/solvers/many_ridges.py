"""Exact solves for outputs with many different ridges, from one decomposition."""

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.solvers.exact import DirectStage, Method, choose_solvers
from ridgewise.solvers.problem import Problem, RidgeSystem, Solution, SolveStatus
from ridgewise.solvers.spectrum import Spectrum, spectrum_bytes

# A decomposition costs about as much as this many Cholesky factors, each with its passes over the kernel.
_MANY_RIDGES = 16
# A ridge must be this many digits above the eigenvalues' rounding, or a factor is the more accurate.
_DIGITS = 6


def decomposes(operator: KernelOperator, alpha: np.ndarray, method: Method) -> bool:
    """Whether one decomposition beats a solver for each of the outputs' ridges."""
    rows, engine = operator.shape[0], operator.engine
    if len(np.unique(alpha[alpha > 0])) < _MANY_RIDGES:
        return False
    if not (engine.affords(spectrum_bytes(rows)) and engine.fits(spectrum_bytes(rows))):
        return False
    system = RidgeSystem(operator, np.ones(rows))
    return choose_solvers(system, 1, method, affordable=True, fits_now=True)[0] == DirectStage()


class SpectralSolutions:
    """Solves all outputs together, and checks them all by one product with the kernel itself."""

    def __init__(self, spectrum: Spectrum, operator: KernelOperator, problem: Problem) -> None:
        self._Y = problem.Y
        self._served = (problem.alpha > 0) & spectrum.resolves(problem.alpha, _DIGITS)
        self._definite = spectrum.values.min() + problem.alpha > 0
        self._coefficients = np.zeros(problem.Y.shape)
        self._coefficients[:, self._served] = spectrum.solve(
            problem.Y[:, self._served], problem.alpha[self._served]
        )
        self._image = operator.product(self._coefficients)

    def solution(self, system: RidgeSystem, outputs: np.ndarray, threshold: np.ndarray) -> Solution | None:
        """For the outputs that share `system`, or None if a solver of their own might do better."""
        if not self._served[outputs].all():
            return None
        coefficients = self._coefficients[:, outputs]
        residual = self._Y[:, outputs] - self._image[:, outputs] - system.noise[:, None] * coefficients
        size = system.norm(residual) + system.rounding(coefficients)
        if not (size <= threshold).all():
            return None
        status = SolveStatus.CONVERGED if self._definite[outputs].all() else SolveStatus.INDEFINITE
        return Solution(coefficients, residual, size, 1, "direct", status)
