"""The Gaussian-process posterior variance: `k(z, z) - k_z' inv(K + noise) k_z`."""

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import ALL, TILE_ROWS, Index, spans
from ridgewise.solvers.local import krige, nearest_columns

# Fewer rows can only leave more variance, so any subset of them gives an upper bound.
_NEIGHBOURS, _SUBSET = 100, 2000


def exact_variance(
    test: KernelOperator, prior: np.ndarray, factor: Cholesky, columns: Index = ALL
) -> np.ndarray:
    """`factor` is of `K + noise` on the training rows `columns`."""

    def explained(rows: slice) -> np.ndarray:
        whitened = factor.whiten(np.ascontiguousarray(test.tile(rows, columns)))
        return np.vecdot(whitened, whitened)

    left = prior - np.concatenate(list(test.engine.map(explained, spans(len(prior), TILE_ROWS))))
    # What cancels below rounding is unknown, not zero.
    return np.maximum(left, test.rounding * prior)


def variance_bound(
    train: KernelOperator,
    test: KernelOperator,
    prior: np.ndarray,
    noise: np.ndarray,
    search: NeighbourSearch | None,
) -> np.ndarray:
    """The variance given each point's nearest rows, or given a spread of rows if nothing is near."""
    if search is not None:
        return krige(test, nearest_columns(test, _NEIGHBOURS, search), noise).variance
    rows = np.arange(0, len(noise), len(noise) // _SUBSET + 1)
    # More noise also only adds variance, and it keeps the factorisation from failing.
    floor = len(rows) * train.rounding * train.diagonal()[rows]
    return exact_variance(
        test, prior, Cholesky.of(train.engine, train.block(rows, rows), noise[rows] + floor), rows
    )
