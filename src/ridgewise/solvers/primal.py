"""Ridge regression on the features themselves, for a linear kernel with fewer features than rows."""

from typing import Any

import numpy as np
from scipy import linalg, sparse

from ridgewise.engines import Engine
from ridgewise.engines.cholesky import Cholesky, gram
from ridgewise.engines.operator import ROUNDING
from ridgewise.engines.tiles import spans
from ridgewise.kernels.mapped import dense
from ridgewise.solvers.problem import column_norms


def primal_bytes(features: int) -> float:
    return 32.0 * features**2


class PrimalSolver:
    """Factors `H = X' W X + alpha I`, by QR of the rows when forming H would cost too many digits."""

    def __init__(self, engine: Engine, X: Any, weights: np.ndarray, alpha: float) -> None:
        features = X.shape[1]
        engine.require_memory(
            primal_bytes(features), f"A linear model of {features:,} features", "Use fewer."
        )
        self.alpha, self._root = alpha, np.sqrt(weights)[:, None]
        self.X = X if (weights == 1).all() else sparse.diags_array(self._root[:, 0]) @ X
        hessian = (self.X.T @ self.X).toarray() if sparse.issparse(X) else gram(engine, self.X)
        self._column_norms = np.sqrt(hessian.diagonal())
        self._cholesky: Cholesky | None = None
        try:
            factor = Cholesky.of(engine, hessian, alpha)
            if (factor.diagonal() > 1e-3 * self._column_norms).all():
                self._cholesky = factor
        except np.linalg.LinAlgError:
            pass
        if self._cholesky is None:
            self._root_inverse = self._inverse_root_by_qr()

    def _inverse_root_by_qr(self) -> np.ndarray:
        features = self.X.shape[1]
        upper = np.sqrt(self.alpha) * np.eye(features)
        for rows in spans(self.X.shape[0], max(4096, features)):
            upper = np.linalg.qr(np.vstack([dense(self.X[rows]), upper]), mode="r")
        if self.alpha > 0:
            return linalg.solve_triangular(upper, np.eye(features))
        return linalg.pinv(upper)

    def inverse_root(self) -> np.ndarray:
        """R with `R @ R.T` the inverse of H."""
        return self._root_inverse if self._cholesky is None else self._cholesky.inverse_root()

    def apply_inverse(self, B: np.ndarray) -> np.ndarray:
        if self._cholesky is None:
            return self._root_inverse @ (self._root_inverse.T @ B)
        return self._cholesky.solve(B)

    def solve(self, Y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slopes, and a bound on each entry of the gradient that is left at them."""
        Y = Y * self._root
        slopes = self.apply_inverse(self.X.T @ Y)
        # Refinement from the rows recovers the digits that squaring X loses.
        for _ in range(1 if self._cholesky is not None else 3):
            slopes += self.apply_inverse(self._gradient(Y, slopes))
        sizes = column_norms(Y) + self._column_norms @ np.abs(slopes)
        rounding = ROUNDING * (np.outer(self._column_norms, sizes) + self.alpha * np.abs(slopes))
        return slopes, np.abs(self._gradient(Y, slopes)) + rounding

    def _gradient(self, Y: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return self.X.T @ (Y - self.X @ slopes) - self.alpha * slopes
