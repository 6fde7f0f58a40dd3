"""The direct solver."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.stored import stored, triangle_bytes
from ridgewise.solvers.problem import RidgeSystem, Solution, SolveStatus

NOT_FINITE = "The kernel gives NaN or infinite values on X: rescale X, or change the kernel."
NOT_DEFINITE = "There is no posterior std: the kernel matrix is not positive definite."
_SMALLER = "Use solver='iterative' with a positive semidefinite kernel and alpha > 0, or an approximation."


def least_shifted(factor: Callable[[Any], Cholesky], diagonal: np.ndarray) -> Cholesky:
    """`factor(shift)` of a semidefinite matrix, with the least share of `diagonal` that lets it exist."""
    for share in (0.0, *np.finfo(np.float64).eps * 4.0 ** np.arange(1, 19)):
        try:
            return factor(share * diagonal + (share > 0) * np.finfo(np.float64).tiny ** 0.5)
        except np.linalg.LinAlgError:
            continue
    raise ValueError(NOT_DEFINITE)


def shifted_factor(system: RidgeSystem) -> Cholesky:
    """The factor of a semidefinite system, with more noise only where rounding would leave it none."""
    operator, size = system.operator, len(system.noise)
    operator.engine.require_memory(triangle_bytes(size), f"The posterior of {size:,} rows", _SMALLER)
    return least_shifted(
        lambda shift: Cholesky(operator.engine, size, operator.tile, system.noise + shift),
        system.amplitude[:, 0] ** 2,
    )


class DirectSolver:
    """Factors once, by Cholesky, and by slower means if the matrix is not positive definite."""

    def __init__(self, system: RidgeSystem, checked: bool = True) -> None:
        """`checked` says whether `solve` will be called, or only the factor used."""
        operator, size = system.operator, len(system.noise)
        operator.engine.require_memory(triangle_bytes(size), f"A direct solve of {size:,} rows", _SMALLER)
        # The residual needs each entry a second time, which is worth keeping if they are costly or few.
        keep = checked and (operator.cost >= 64 or not operator.engine.compiles(size**2 * operator.cost))
        self.system = RidgeSystem(stored(operator, triangle_bytes(size)), system.noise) if keep else system
        self.factor: Cholesky | None
        try:
            self.factor = Cholesky(
                operator.engine, size, self.system.operator.tile, system.noise, operator.dtype
            )
        except np.linalg.LinAlgError:
            self.factor = None
        if self.factor is not None and not system.noise.all():
            # Rounding can leave a tiny positive pivot where a singular matrix has a zero one.
            pivots = self.factor.diagonal()[:, None]
            if (pivots**2 <= 4 * size * np.finfo(np.float64).eps * self.system.amplitude**2).any():
                self.factor = None

    def solve(self, Y: np.ndarray, threshold: np.ndarray, start: np.ndarray | None = None) -> Solution:
        """Solve for Y. `threshold` only decides the status, and `start` is of no use to a factor."""
        coefficients = self._solve_indefinite(Y) if self.factor is None else self.factor.solve(Y)
        residual = self.system.residual(Y, coefficients)
        size = self.system.norm(residual) + self.system.rounding(coefficients)
        status = SolveStatus.INDEFINITE if self.factor is None else SolveStatus.of(size, threshold)
        return Solution(coefficients, residual, size, 1, "direct", status)

    def solve_roughly(self, B: np.ndarray, relative_residual: float) -> np.ndarray:
        """Just the coefficients, with no residual to vouch for them."""
        if self.factor is None:
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return self.factor.solve(B)

    def _solve_indefinite(self, Y: np.ndarray) -> np.ndarray:
        operator, size = self.system.operator, len(Y)
        operator.engine.require_memory(24 * size**2, f"Solving {size:,} indefinite equations", _SMALLER)
        matrix = operator.block()
        if not np.isfinite(matrix).all():
            raise ValueError(NOT_FINITE)
        matrix.flat[:: size + 1] += self.system.noise
        scale = np.abs(matrix).sum(axis=0).max()
        factors, pivots, singular = linalg.lapack.dgetrf(matrix)
        if not singular and linalg.lapack.dgecon(factors, scale)[0] > np.finfo(np.float64).eps:
            return linalg.lu_solve((factors, pivots), Y)
        # Worded as scikit-learn words it, so that existing warning filters keep matching.
        message = "Singular matrix in solving dual problem. Using least-squares solution instead."
        warnings.warn(message, linalg.LinAlgWarning, stacklevel=2)
        return linalg.lstsq(matrix, Y, cond=size * np.finfo(np.float64).eps, overwrite_a=True)[0]
