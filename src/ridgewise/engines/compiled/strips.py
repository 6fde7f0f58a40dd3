"""The stages of a fused kernel evaluation, each on one strip: 4 rows by up to `WIDTH` columns.

A strip stays in the first-level cache from distance to reduction. It is a (4, WIDTH) array, of
which `used` columns count, a whole number of vectors. The column points are packed as
(panels, features, lanes), so that one load gives the same feature of several points.
"""

from typing import Any

import numpy as np

from ridgewise.engines.compiled.building import step
from ridgewise.engines.compiled.simd import (
    LONG,
    evaluate,
    lanes,
    load,
    load_long,
    magnitude,
    multiply_add,
    sign,
    splat,
    store,
    total,
    zeros,
)
from ridgewise.kernels.profiles import PROFILES, exponential

WIDTH = 256
_EXPONENTIAL = PROFILES.index(exponential)


@step
def pack(B: np.ndarray, start: int, panels: np.ndarray, norms: np.ndarray) -> tuple[int, int]:
    """Pack a strip's worth of points, with their squared norms. Returns their count, and `used`."""
    size, features = lanes(B), B.shape[1]
    count = min(WIDTH, len(B) - start)
    used = (count + size - 1) // size * size
    flat = panels.flat
    for j in range(used):
        source, at = start + min(j, count - 1), j // size * size * features + j % size
        for f in range(features):
            flat[at + f * size] = B[source, f]
    for j in range(0, used, size):
        squared = zeros(panels)
        for at in range(j * features, (j + size) * features, size):
            squared = squared + load(panels, at) * load(panels, at)
        store(norms, j, squared)
    return count, used


@step
def copy_padded(source: np.ndarray, row: int, start: int, count: int, target: np.ndarray) -> None:
    """Fill `target` from `count` columns of `source`, starting at (row, start); zero the rest."""
    size = lanes(target)
    whole = count // size * size
    for r in range(len(target)):
        inside = row + r < len(source)
        for j in range(0, whole if inside else 0, size):
            store(target, r * WIDTH + j, load(source, (row + r) * source.shape[1] + start + j))
        for j in range(whole if inside else 0, (count + size - 1) // size * size):
            target[r, j] = source[row + r, start + j] if inside and j < count else 0


@step
def clear(array: np.ndarray) -> None:
    for at in range(0, array.size, lanes(array)):
        store(array, at, zeros(array))


@step
def _row_offsets(A: np.ndarray, row: int) -> tuple[int, int, int, int]:
    """Flat offsets of four rows; past the end, the last row stands in."""
    last, d = len(A) - 1, A.shape[1]
    return row * d, min(row + 1, last) * d, min(row + 2, last) * d, min(row + 3, last) * d


@step
def _store_column(strip: Any, j: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    store(strip, j, s0)
    store(strip, WIDTH + j, s1)
    store(strip, 2 * WIDTH + j, s2)
    store(strip, 3 * WIDTH + j, s3)


def _distances(absolute: bool) -> Any:
    def fill(A: Any, row: int, panels: Any, scale: Any, used: int, strip: Any) -> None:
        size, features = lanes(A), A.shape[1]
        a0, a1, a2, a3 = _row_offsets(A, row)
        for j in range(0, used, size):
            s0 = s1 = s2 = s3 = zeros(A)
            for f in range(features):
                b = load(panels, j * features + f * size)
                d0, d1 = splat(A, a0 + f) - b, splat(A, a1 + f) - b
                d2, d3 = splat(A, a2 + f) - b, splat(A, a3 + f) - b
                if len(scale):
                    by = splat(scale, f)
                    d0, d1, d2, d3 = d0 * by, d1 * by, d2 * by, d3 * by
                if absolute:
                    s0, s1 = s0 + magnitude(d0), s1 + magnitude(d1)
                    s2, s3 = s2 + magnitude(d2), s3 + magnitude(d3)
                else:
                    s0, s1, s2, s3 = s0 + d0 * d0, s1 + d1 * d1, s2 + d2 * d2, s3 + d3 * d3
            _store_column(strip, j, s0, s1, s2, s3)

    return step(fill)


_squared, _absolute = _distances(False), _distances(True)


@step
def _expanded(limit: float, A: Any, row: int, panels: Any, norms: Any, used: int, strip: Any) -> bool:
    """`|a|^2 + |b|^2 - 2 a.b`, unless some `|a|^2` exceeds `limit`. The second row of `norms` is scratch."""
    size, features = lanes(A), A.shape[1]
    for r in range(4):
        source, squared = min(row + r, len(A) - 1), 0.0
        for f in range(features):
            norms[1, 4 + 4 * f + r] = -2 * A[source, f]
            squared += A[source, f] * A[source, f]
        if squared > limit:
            return False
        norms[1, r] = squared
    for j in range(0, used, size):
        b = load(norms, j)
        s0, s1 = b + splat(norms, WIDTH), b + splat(norms, WIDTH + 1)
        s2, s3 = b + splat(norms, WIDTH + 2), b + splat(norms, WIDTH + 3)
        for f in range(features):
            b, at = load(panels, j * features + f * size), WIDTH + 4 + 4 * f
            s0, s1 = s0 + splat(norms, at) * b, s1 + splat(norms, at + 1) * b
            s2, s3 = s2 + splat(norms, at + 2) * b, s3 + splat(norms, at + 3) * b
        # Rounding can leave a tiny negative number.
        _store_column(strip, j, magnitude(s0), magnitude(s1), magnitude(s2), magnitude(s3))
    return True


@step
def distances(form: Any, A: Any, row: int, panels: Any, norms: Any, used: int, strip: Any) -> None:
    """Fill a strip with distance statistics."""
    profile, limit, scale = form
    if limit and _expanded(limit, A, row, panels, norms, used, strip):
        return
    if profile == _EXPONENTIAL:
        _absolute(A, row, panels, scale, used, strip)
    else:
        _squared(A, row, panels, scale, used, strip)


@step
def to_values(profile: int, used: int, strip: Any) -> None:
    for r in range(4):
        for at in range(r * WIDTH, r * WIDTH + used, LONG * lanes(strip)):
            store(strip, at, evaluate(profile, load_long(strip, at))[0])


@step
def multiply(left: Any, row: int, right: Any, used: int, strip: Any) -> None:
    """`strip = left[row:row + 4] @ right`, and zero past the last row."""
    for r in range(4):
        rank = len(right) if row + r < len(left) else 0
        for j in range(0, used, lanes(strip)):
            entry = zeros(strip)
            for k in range(rank):
                entry = entry + splat(left, (row + r) * rank + k) * load(right, k * WIDTH + j)
            store(strip, r * WIDTH + j, entry)


@step
def to_weighted_slopes(profile: int, used: int, strip: Any, weights: Any) -> float:
    """Turn statistics into `weights * slope`, and return `sum(weights * value)`."""
    weighted = zeros(strip)
    for r in range(4):
        for at in range(r * WIDTH, r * WIDTH + used, lanes(strip)):
            value, slope = evaluate(profile, load(strip, at))
            weighted = weighted + value * load(weights, at)
            store(strip, at, slope * load(weights, at))
    return total(weighted)


@step
def _load_column(strip: Any, j: int) -> tuple[Any, Any, Any, Any]:
    return load(strip, j), load(strip, WIDTH + j), load(strip, 2 * WIDTH + j), load(strip, 3 * WIDTH + j)


@step
def add_totals(out: Any, row: int, column: int, s0: Any, s1: Any, s2: Any, s3: Any) -> None:
    sums = total(s0), total(s1), total(s2), total(s3)
    for r in range(min(4, len(out) - row)):
        out[row + r, column] += sums[r]


@step
def reduce_rows(strip: Any, used: int, V: Any, row: int, out: Any) -> None:
    """`out[row:row + 4] += strip @ V.T`."""
    for output in range(len(V)):
        s0 = s1 = s2 = s3 = zeros(strip)
        for j in range(0, used, lanes(strip)):
            k0, k1, k2, k3 = _load_column(strip, j)
            v = load(V, output * WIDTH + j)
            s0, s1, s2, s3 = s0 + k0 * v, s1 + k1 * v, s2 + k2 * v, s3 + k3 * v
        add_totals(out, row, output, s0, s1, s2, s3)


@step
def reduce_columns(strip: Any, used: int, U: Any, row: int, sums: Any) -> None:
    """`sums += U[row:row + 4].T @ strip`; U has whole groups of four rows."""
    a0, a1, a2, a3 = _row_offsets(U, row)
    for output in range(len(sums)):
        u0, u1 = splat(U, a0 + output), splat(U, a1 + output)
        u2, u3 = splat(U, a2 + output), splat(U, a3 + output)
        for j in range(0, used, lanes(strip)):
            k0, k1, k2, k3 = _load_column(strip, j)
            at = output * WIDTH + j
            store(sums, at, load(sums, at) + (k0 * u0 + k1 * u1 + k2 * u2 + k3 * u3))


@step
def pull(profile: int, A: Any, row: int, panels: Any, used: int, strip: Any, out: Any, sums: Any) -> None:
    """Add `strip * (a - b)`, or `strip * sign(a - b)`, by rows to `out` and by columns to `sums`."""
    size, features = lanes(A), A.shape[1]
    a0, a1, a2, a3 = _row_offsets(A, row)
    for f in range(features):
        x0, x1, x2, x3 = splat(A, a0 + f), splat(A, a1 + f), splat(A, a2 + f), splat(A, a3 + f)
        s0 = s1 = s2 = s3 = zeros(A)
        for j in range(0, used, size):
            b = load(panels, j * features + f * size)
            d0, d1, d2, d3 = x0 - b, x1 - b, x2 - b, x3 - b
            if profile == _EXPONENTIAL:
                d0, d1, d2, d3 = sign(d0), sign(d1), sign(d2), sign(d3)
            k0, k1, k2, k3 = _load_column(strip, j)
            s0, s1, s2, s3 = s0 + d0 * k0, s1 + d1 * k1, s2 + d2 * k2, s3 + d3 * k3
            column = multiply_add(d1, k1, multiply_add(d0, k0, load(sums, f * WIDTH + j)))
            store(sums, f * WIDTH + j, multiply_add(d3, k3, multiply_add(d2, k2, column)))
        add_totals(out, row, f, s0, s1, s2, s3)


@step
def flush(sums: Any, start: int, count: int, out: Any) -> None:
    """`out[start:start + count] += sums.T`."""
    for j in range(count):
        for column in range(len(sums)):
            out[start + j, column] += sums[column, j]


@step
def write(strip: Any, count: int, row: int, start: int, out: Any) -> None:
    size = lanes(strip)
    whole = count // size * size
    for r in range(min(4, len(out) - row)):
        for j in range(0, whole, size):
            store(out, (row + r) * out.shape[1] + start + j, load(strip, r * WIDTH + j))
        for j in range(whole, count):
            out[row + r, start + j] = strip[r, j]
