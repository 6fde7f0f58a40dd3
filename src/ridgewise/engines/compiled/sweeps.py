"""Blocks, products and gradient contractions of a stationary kernel between points A and B.

All arrays are C-contiguous and of one precision, except for the sums, which are float64 and added to.
"""

import numpy as np

from ridgewise.engines.compiled import strips
from ridgewise.engines.compiled.building import routine
from ridgewise.engines.compiled.simd import lanes, load, scratch, splat, store, zeros
from ridgewise.engines.compiled.strips import WIDTH

# The profile's position in PROFILES; the squared norm up to which a row's squared distances are expanded
# into inner products, which takes fewer than WIDE features; and factors for the differences, if any.
Form = tuple[int, float, np.ndarray]


@routine
def blocks(form: Form, A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """`out[i] = K(A[i], B[i])` for a batch of point sets."""
    profile, panels = form[0], scratch(A, (A.shape[2], WIDTH))
    norms, strip = scratch(A, (2, WIDTH)), scratch(A, (4, WIDTH))
    for i in range(len(A)):
        rows, columns, block = A[i], B[i], out[i]
        for start in range(0, len(columns), WIDTH):
            count, used = strips.pack(columns, start, panels, norms)
            for row in range(0, len(rows), 4):
                strips.distances(form, rows, row, panels, norms, used, strip)
                strips.to_values(profile, used, strip)
                strips.write(strip, count, row, start, block)


@routine
def apply_profile(profile: int, statistics: np.ndarray) -> None:
    """Turn a matrix of distance statistics into kernel values, in place."""
    strip = scratch(statistics, (4, WIDTH))
    for row in range(0, len(statistics), 4):
        for start in range(0, statistics.shape[1], WIDTH):
            count = min(WIDTH, statistics.shape[1] - start)
            strips.copy_padded(statistics, row, start, count, strip)
            strips.to_values(profile, count, strip)
            strips.write(strip, count, row, start, statistics)


@routine
def weigh_slopes(profile: int, statistics: np.ndarray, W: np.ndarray) -> float:
    """Turn a matrix of distance statistics into `W * slope`, in place, and return `sum(W * K)`."""
    strip, weights, value = scratch(statistics, (4, WIDTH)), scratch(statistics, (4, WIDTH)), 0.0
    for row in range(0, len(statistics), 4):
        for start in range(0, statistics.shape[1], WIDTH):
            count = min(WIDTH, statistics.shape[1] - start)
            strips.copy_padded(statistics, row, start, count, strip)
            strips.copy_padded(W, row, start, count, weights)
            value += strips.to_weighted_slopes(profile, count, strip, weights)
            strips.write(strip, count, row, start, statistics)
    return value


@routine
def product(
    form: Form,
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
    profile, panels = form[0], scratch(A, (A.shape[1], WIDTH))
    norms, strip = scratch(A, (2, WIDTH)), scratch(A, (4, WIDTH))
    vectors, sums = scratch(A, (len(V), WIDTH)), scratch(A, (U.shape[1], WIDTH))
    for start in range(0, len(B), WIDTH):
        count, used = strips.pack(B, start, panels, norms)
        strips.copy_padded(V, 0, start, count, vectors)
        strips.clear(sums)
        for row in range(0, len(A), 4):
            strips.distances(form, A, row, panels, norms, used, strip)
            strips.to_values(profile, used, strip)
            strips.reduce_rows(strip, used, vectors, row, row_sums)
            strips.reduce_columns(strip, used, U, row, sums)
        strips.flush(sums, start, count, column_sums)


@routine
def normal_product(
    form: Form,
    A: np.ndarray,
    B: np.ndarray,
    V: np.ndarray,
    weights: np.ndarray,
    errors: np.ndarray,
    out: np.ndarray,
) -> None:
    """`errors += K @ V.T`, then `out += K.T @ (weights * errors)`, keeping four whole rows of K between."""
    count, outputs, features = (len(B) + WIDTH - 1) // WIDTH, len(V), A.shape[1]
    panels = scratch(A, (count, features, WIDTH))
    norms = scratch(A, (count, 2, WIDTH))
    kept = scratch(A, (count, 4, WIDTH))
    vectors = scratch(A, (count, outputs, WIDTH))
    sums = scratch(A, (count, outputs, WIDTH))
    filled, used = scratch(np.intp, (count,)), scratch(np.intp, (count,))
    U = scratch(A, (4, outputs))
    for i in range(count):
        filled[i], used[i] = strips.pack(B, i * WIDTH, panels[i], norms[i])
        strips.copy_padded(V, 0, i * WIDTH, filled[i], vectors[i])
    for row in range(0, len(A), 4):
        for i in range(count):
            strips.distances(form, A, row, panels[i], norms[i], used[i], kept[i])
            strips.to_values(form[0], used[i], kept[i])
            strips.reduce_rows(kept[i], used[i], vectors[i], row, errors)
        for r in range(4):
            for output in range(outputs):
                U[r, output] = weights[row + r] * errors[row + r, output] if row + r < len(A) else 0
        for i in range(count):
            strips.reduce_columns(kept[i], used[i], U, 0, sums[i])
            if row % 256 == 252 or row + 4 >= len(A):  # before the sums grow long enough to lose digits
                strips.flush(sums[i], i * WIDTH, filled[i], out)
                strips.clear(sums[i])


@routine
def stored_product(
    K: np.ndarray, V: np.ndarray, U: np.ndarray, row_sums: np.ndarray, column_sums: np.ndarray
) -> None:
    """`row_sums += K @ V.T` and `column_sums += U.T @ K` in one pass over memory, where BLAS takes two.

    Only the columns that `column_sums` has are used. They are whole vectors, and K has 4k rows.
    """
    width, used, outputs = K.shape[1], column_sums.shape[1], len(V)
    for row in range(0, len(K), 4):
        for output in range(outputs):
            u0, u1 = splat(U, row * outputs + output), splat(U, (row + 1) * outputs + output)
            u2, u3 = splat(U, (row + 2) * outputs + output), splat(U, (row + 3) * outputs + output)
            # Short runs, added up in float64: one long float32 sum would lose another digit.
            for start in range(0, used, 8 * WIDTH):
                s0 = s1 = s2 = s3 = zeros(K)
                for j in range(start, min(start + 8 * WIDTH, used), lanes(K)):
                    at, v = row * width + j, load(V, output * V.shape[1] + j)
                    k0, k1 = load(K, at), load(K, at + width)
                    k2, k3 = load(K, at + 2 * width), load(K, at + 3 * width)
                    s0, s1, s2, s3 = s0 + k0 * v, s1 + k1 * v, s2 + k2 * v, s3 + k3 * v
                    at = output * used + j
                    store(column_sums, at, load(column_sums, at) + (k0 * u0 + k1 * u1 + k2 * u2 + k3 * u3))
                strips.add_totals(row_sums, row, output, s0, s1, s2, s3)


@routine
def contract(
    form: Form,
    A: np.ndarray,
    B: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    row_pull: np.ndarray,
    column_pull: np.ndarray,
) -> float:
    """Return `sum(W * K)` over a batch, and add up `W * slope * (a - b)` by rows and by columns.

    W is `left @ right`, or `right` itself if `left` has no columns.
    """
    profile, panels = form[0], scratch(A, (A.shape[2], WIDTH))
    norms, strip = scratch(A, (2, WIDTH)), scratch(A, (4, WIDTH))
    sums, weights = scratch(A, (A.shape[2], WIDTH)), scratch(A, (4, WIDTH))
    factors = scratch(A, (left.shape[2], WIDTH))
    value = 0.0
    for i in range(len(A)):
        rows, columns, own, shared, pulled = A[i], B[i], left[i], right[i], row_pull[i]
        for start in range(0, len(columns), WIDTH):
            count, used = strips.pack(columns, start, panels, norms)
            strips.copy_padded(shared, 0, start, count, factors)
            strips.clear(sums)
            for row in range(0, len(rows), 4):
                strips.distances(form, rows, row, panels, norms, used, strip)
                if len(factors):
                    strips.multiply(own, row, factors, used, weights)
                else:
                    strips.copy_padded(shared, row, start, count, weights)
                value += strips.to_weighted_slopes(profile, used, strip, weights)
                strips.pull(profile, rows, row, panels, used, strip, pulled, sums)
            strips.flush(sums, start, count, column_pull[i])
    return value
