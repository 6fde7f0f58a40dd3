"""Squared distances by matrix product, for wide and for sparse points."""

from typing import Any

import numpy as np
from scipy import sparse

# From this many features on, BLAS beats direct differences.
WIDE = 64
# |a|^2 + |b|^2 - 2ab loses digits as it cancels. Below this share of its terms, subtract directly.
_CANCELLATION = 1 / 64


def _squared_norms(A: Any) -> np.ndarray:
    return (A * A).sum(axis=1) if sparse.issparse(A) else np.vecdot(A, A)


def expanded_squared_distances(A: Any, B: Any, scale: np.ndarray | None = None) -> np.ndarray:
    """(n, m) squared distances. `scale` multiplies the columns of sparse points."""

    def scaled(points: Any) -> Any:
        return points if scale is None else points @ sparse.diags_array(scale)

    left, right = scaled(A), scaled(B)
    with np.errstate(over="ignore", invalid="ignore"):  # far points overflow, and are redone below
        out = left @ right.T
        out = out.toarray(order="C") if sparse.issparse(out) else out
        terms = _squared_norms(left)[:, None] + _squared_norms(right)
        out *= -2
        out += terms
        terms *= _CANCELLATION
        close = np.flatnonzero(~(out > terms))
        for start in range(0, len(close), 1024):
            rows, columns = np.divmod(close[start : start + 1024], out.shape[1])
            out[rows, columns] = _squared_norms(scaled(A[rows] - B[columns]))
    return out
