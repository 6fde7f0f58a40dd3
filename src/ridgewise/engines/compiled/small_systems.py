"""Many small positive definite systems, solved one per SIMD lane."""

import numpy as np

from ridgewise.engines.compiled.building import routine, step
from ridgewise.engines.compiled.simd import lanes, load, scratch, sqrt, store, zeros


@step
def _eliminate(work: np.ndarray, order: int) -> None:
    """Cholesky in place, with reciprocals on the diagonal; rows past `order` are solved along."""
    size = lanes(work)
    stride = order * size
    for j in range(order):
        pivot_row = j * stride
        pivot = load(work, pivot_row + j * size)
        for k in range(pivot_row, pivot_row + j * size, size):
            pivot = pivot - load(work, k) * load(work, k)
        reciprocal = 1.0 / sqrt(pivot)
        store(work, pivot_row + j * size, reciprocal)
        # Two rows at a time share each load of the pivot row; `work` has a spare row for the odd one.
        for upper in range(pivot_row + stride, (len(work) - 1) * stride, 2 * stride):
            lower = upper + stride
            first, second = load(work, upper + j * size), load(work, lower + j * size)
            for k in range(0, j * size, size):
                shared = load(work, pivot_row + k)
                first, second = (
                    first - load(work, upper + k) * shared,
                    second - load(work, lower + k) * shared,
                )
            store(work, upper + j * size, first * reciprocal)
            store(work, lower + j * size, second * reciprocal)


@step
def _substitute_back(work: np.ndarray, order: int) -> None:
    size = lanes(work)
    stride = order * size
    for row in range(order * stride, (len(work) - 1) * stride, stride):
        for j in range(order - 1, -1, -1):
            value = load(work, row + j * size) * load(work, j * stride + j * size)
            store(work, row + j * size, value)
            for k in range(0, j * size, size):
                store(work, row + k, load(work, row + k) - value * load(work, j * stride + k))


@routine
def solve(blocks: np.ndarray, shift: np.ndarray, B: np.ndarray) -> None:
    """Replace each `B[i]` (order, outputs) by its solution with `blocks[i] + diag(shift[i])`.

    Only the leading `order` rows and columns of a block count. An indefinite one gives NaN.
    """
    count, order, outputs = B.shape
    size = lanes(B)
    work = scratch(B, (order + outputs + 1, order, size))
    for start in range(0, count, size):
        for k in range(order):
            store(work, ((order + outputs) * order + k) * size, zeros(work))
        for j in range(order):
            for lane in range(size):
                i = min(start + lane, count - 1)
                for k in range(j + 1):
                    work[j, k, lane] = blocks[i, j, k]
                work[j, j, lane] += shift[i, j]
                for output in range(outputs):
                    work[order + output, j, lane] = B[i, j, output]
        _eliminate(work, order)
        _substitute_back(work, order)
        for lane in range(min(size, count - start)):
            for j in range(order):
                for output in range(outputs):
                    B[start + lane, j, output] = work[order + output, j, lane]
