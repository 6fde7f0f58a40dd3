"""Blocks, products and gradient contractions of a stationary kernel between points A and B.

All arrays are C-contiguous and of one precision, except for the sums, which are float64 and added to.
"""

import numpy as np

from ridgewise.engines.compiled import strips
from ridgewise.engines.compiled.simd import routine
from ridgewise.engines.compiled.strips import WIDTH, scratch


@routine
def blocks(profile: int, scale: np.ndarray, A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """`out[i] = K(A[i], B[i])` for a batch of point sets."""
    panels, strip = scratch(A, A.shape[2]), scratch(A, 4)
    for i in range(len(A)):
        rows, columns, block = A[i], B[i], out[i]
        for start in range(0, len(columns), WIDTH):
            count, used = strips.pack(columns, start, panels)
            for row in range(0, len(rows), 4):
                strips.distances(profile, rows, row, panels, scale, used, strip)
                strips.to_values(profile, used, strip)
                strips.write(strip, count, row, start, block)


@routine
def apply_profile(profile: int, statistics: np.ndarray) -> None:
    """Turn a matrix of distance statistics into kernel values, in place."""
    strip = scratch(statistics, 4)
    strips.clear(strip)
    for row in range(0, len(statistics), 4):
        for start in range(0, statistics.shape[1], WIDTH):
            count = min(WIDTH, statistics.shape[1] - start)
            strips.copy_padded(statistics, row, start, count, strip)
            strips.to_values(profile, count, strip)
            strips.write(strip, count, row, start, statistics)


@routine
def product(
    profile: int,
    scale: np.ndarray,
    A: np.ndarray,
    B: np.ndarray,
    V: np.ndarray,
    U: np.ndarray,
    row_sums: np.ndarray,
    column_sums: np.ndarray,
) -> None:
    """`row_sums += K @ V[:, :len(B)].T` and `column_sums += K.T @ U`, from one evaluation of K.

    U is padded with zero rows to a multiple of four; without columns it skips the second product.
    """
    panels, strip = scratch(A, A.shape[1]), scratch(A, 4)
    vectors, sums = scratch(A, len(V)), scratch(A, U.shape[1])
    for start in range(0, len(B), WIDTH):
        count, used = strips.pack(B, start, panels)
        strips.copy_padded(V, np.intp(0), start, count, vectors)
        strips.clear(sums)
        for row in range(0, len(A), 4):
            strips.distances(profile, A, row, panels, scale, used, strip)
            strips.to_values(profile, used, strip)
            strips.reduce_rows(strip, used, vectors, row, row_sums)
            strips.reduce_columns(strip, used, U, row, sums)
        strips.flush(sums, start, count, column_sums)


@routine
def contract(
    profile: int,
    scale: np.ndarray,
    A: np.ndarray,
    B: np.ndarray,
    W: np.ndarray,
    row_pull: np.ndarray,
    column_pull: np.ndarray,
) -> float:
    """Return `sum(W * K)` over a batch, and add up `W * slope * (a - b)` by rows and by columns."""
    panels, sums = scratch(A, A.shape[2]), scratch(A, A.shape[2])
    strip, weights = scratch(A, 4), scratch(A, 4)
    value = 0.0
    for i in range(len(A)):
        rows, columns, block, pulled = A[i], B[i], W[i], row_pull[i]
        for start in range(0, len(columns), WIDTH):
            count, used = strips.pack(columns, start, panels)
            strips.clear(sums)
            for row in range(0, len(rows), 4):
                strips.distances(profile, rows, row, panels, scale, used, strip)
                strips.copy_padded(block, row, start, count, weights)
                value += strips.to_weighted_slopes(profile, used, strip, weights)
                strips.pull(profile, rows, row, panels, used, strip, pulled, sums)
            strips.flush(sums, start, count, column_pull[i])
    return value
