"""Pairings: the one number that an elementary kernel takes from a pair of points.

Points are the rows of `A` (..., n, d) and `B` (..., m, d); statistics have shape (..., n, m).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Pairing:
    """A sum over features of `term(a, b)`, which is symmetric; `slope` is its derivative in `a`."""

    term: Callable[[Any, Any], Any]
    slope: Callable[[Any, Any], Any]

    def statistic(self, A: Any, B: Any, scale: Any = None) -> Any:
        if self is DOT:
            return A @ B.mT
        with np.errstate(over="ignore"):  # far points are infinitely far, which is right
            return sum(self.term(*_feature(A, B, f, scale)) for f in range(A.shape[-1]))

    def pull(self, weights: np.ndarray, A: np.ndarray, B: np.ndarray, scale: Any = None) -> np.ndarray:
        """The gradient of `sum(weights * statistic)` in the (scaled) points `A`."""
        if self is DOT:
            return weights @ B
        return np.stack(self.pulls(weights, A, B, scale), axis=-1)

    def pulls(self, weights: Any, A: Any, B: Any, scale: Any = None) -> list[Any]:
        """`pull` feature by feature, for arrays or tensors."""
        return [(weights * self.slope(*_feature(A, B, f, scale))).sum(axis=-1) for f in range(A.shape[-1])]


def _feature(A: Any, B: Any, feature: int, scale: Any) -> tuple[Any, Any]:
    a, b = A[..., :, None, feature], B[..., None, :, feature]
    # Subtracting before scaling keeps the digits of close points that lie far from the origin.
    return (a, b) if scale is None else ((a - b) * scale[feature], 0.0)


def _sign(x: Any) -> Any:
    return np.sign(x) if isinstance(x, np.ndarray) else x.sign()


def _chi2_ratio(a: Any, b: Any) -> Any:
    return (a - b) / (a + b + (a + b == 0))


SQUARED_DISTANCE = Pairing(lambda a, b: (a - b) ** 2, lambda a, b: 2 * (a - b))
ABSOLUTE_DISTANCE = Pairing(lambda a, b: abs(a - b), lambda a, b: _sign(a - b))
DOT = Pairing(lambda a, b: a * b, lambda a, b: b)
CHI2 = Pairing(lambda a, b: (a - b) * _chi2_ratio(a, b), lambda a, b: 1 - (1 - _chi2_ratio(a, b)) ** 2)
