"""One eigendecomposition, which solves the ridge problem at every alpha."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from threadpoolctl import threadpool_limits

from ridgewise.engines import KernelOperator
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import spans
from ridgewise.solvers.direct import NOT_FINITE

# LAPACK cannot be split over the engine's pool, so from this size on it gets threads of its own.
_THREADED_ROWS = 1500
_STRIPE = 512


def spectrum_bytes(rows: int) -> float:
    """The matrix, and LAPACK's workspace."""
    return 24.0 * rows**2


def multiply(engine: Resources, A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """`A @ B` on all threads."""
    out = np.empty((len(A), B.shape[1]), np.result_type(A, B))
    engine.each(lambda rows: np.matmul(A[rows], B, out=out[rows]), spans(len(A), _STRIPE))
    return out


def _lapack_threads(engine: Resources, size: int) -> Any:
    return threadpool_limits(engine.threads if size >= _THREADED_ROWS else None, user_api="blas")


@dataclass(frozen=True, eq=False)
class Spectrum:
    """`root K root = vectors diag(values) vectors'`, where `root` is the column of the weights' roots.

    There can be fewer vectors than rows, and then every other eigenvalue is zero.
    """

    engine: Resources
    values: np.ndarray
    vectors: np.ndarray
    root: np.ndarray

    @classmethod
    def of(cls, operator: KernelOperator, weights: np.ndarray) -> Self:
        """Of a symmetric operator, under positive row weights."""
        rows = len(weights)
        operator.engine.require_memory(
            spectrum_bytes(rows), f"The eigendecomposition of {rows:,} rows", "Choose alpha on fewer rows."
        )
        return cls.of_matrix(operator.engine, operator.block(), weights)

    @classmethod
    def of_matrix(cls, engine: Resources, matrix: np.ndarray, weights: np.ndarray) -> Self:
        """Of a symmetric matrix, which is overwritten."""
        root = np.sqrt(weights)[:, None]
        matrix *= root
        matrix *= root.T
        if not np.isfinite(matrix).all():
            raise ValueError(NOT_FINITE)
        with _lapack_threads(engine, len(matrix)):
            values, vectors = linalg.eigh(matrix.T, overwrite_a=True, check_finite=False, driver="evd")
        return cls(engine, values, vectors, root)

    @classmethod
    def of_features(cls, engine: Resources, X: np.ndarray, weights: np.ndarray) -> Self:
        """Of the linear kernel on fewer features than rows, without forming it."""
        root = np.sqrt(weights)[:, None]
        with _lapack_threads(engine, X.shape[1]):
            vectors, singular, _ = linalg.svd(X * root, full_matrices=False, overwrite_a=True)
        return cls(engine, singular**2, vectors, root)

    @property
    def thin(self) -> bool:
        """Whether there are fewer vectors than rows."""
        return len(self.values) < len(self.root)

    def resolves(self, alpha: np.ndarray, digits: float = 0) -> np.ndarray:
        """Whether each ridge keeps every eigenvalue this many digits clear of their rounding."""
        gap = np.abs(self.values[:, None] + alpha).min(axis=0)
        return gap > 10**digits * np.finfo(np.float64).eps * np.abs(self.values).max()

    def project(self, B: np.ndarray) -> np.ndarray:
        """`vectors' B`."""
        return multiply(self.engine, self.vectors.T, B)

    def gains(self, alpha: np.ndarray) -> np.ndarray:
        """`1 / (values + alpha)`: (vectors, ridges)."""
        return 1 / (self.values[:, None] + alpha)

    def inverse_times(self, B: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """`inv(root K root + alpha) B`, with one alpha for each column of B or one for all."""
        projected = self.project(B)
        inside = multiply(self.engine, self.vectors, projected * self.gains(alpha))
        return inside + self.outside(B, projected) / alpha if self.thin else inside

    def outside(self, B: np.ndarray, projected: np.ndarray) -> np.ndarray:
        """The part of B that the vectors do not span."""
        return B - multiply(self.engine, self.vectors, projected)

    def inverse_diagonals(self, alpha: np.ndarray) -> np.ndarray:
        """The diagonal of `inv(root K root + alpha)`: (rows, ridges)."""
        squares = self.vectors**2
        inside = squares @ self.gains(alpha)
        return inside + np.maximum(1 - squares.sum(axis=1), 0)[:, None] / alpha if self.thin else inside

    def solve(self, Y: np.ndarray, alpha: np.ndarray) -> np.ndarray:
        """The dual coefficients, `inv(K + alpha / weights) Y`."""
        return self.root * self.inverse_times(self.root * Y, alpha)
