"""Operators whose entries are held in memory."""

from copy import copy
from typing import Any, Self

import numpy as np

from ridgewise.engines.composite import SumOperator
from ridgewise.engines.forwarding import ForwardingOperator
from ridgewise.engines.operator import READ_COST, KernelOperator
from ridgewise.engines.resources import Resources
from ridgewise.engines.tiles import TILE_COLUMNS, TILE_ROWS, Index, spans
from ridgewise.kernels.mapped import dense

# By default an operator keeps about 1 GB of a narrow table's entries, and more of costlier ones.
_BYTES_PER_COST = 4e7
# Past this many outputs, two passes by BLAS are as quick as one that takes the outputs in turn.
_MOST_FUSED_OUTPUTS = 8


class MatrixOperator(KernelOperator):
    """A precomputed kernel matrix. Its "points" are its rows of kernel values."""

    def __init__(self, engine: Resources, matrix: Any, dtype: type = np.float64) -> None:
        self.engine, self.matrix, self.shape = engine, matrix, matrix.shape
        self.symmetric, self.dtype, self.cost = True, np.dtype(dtype), READ_COST
        self.positive_semidefinite = False

    def cross(self, X: Any) -> Self:
        other = copy(self)
        other.matrix, other.shape, other.symmetric = X, X.shape, False
        return other

    def swap_sides(self) -> None:
        self.matrix = self.matrix.T

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        if isinstance(rows, slice) or isinstance(columns, slice):
            return np.array(dense(self.matrix[rows, columns]), self.dtype)
        return dense(self.matrix[np.ix_(rows, columns)]).astype(self.dtype, copy=False)

    def diagonal(self) -> np.ndarray:
        return np.array(self.matrix.diagonal(), np.float64)


def triangle_bytes(rows: int, dtype: Any = np.float64) -> int:
    return rows * (rows + TILE_ROWS) // 2 * np.dtype(dtype).itemsize


def triangle(rows: int, height: int, dtype: Any) -> list[np.ndarray]:
    """Room for a lower triangle, as stripes that each end with a whole diagonal block."""
    shapes = [(stripe.stop - stripe.start, stripe.stop) for stripe in spans(rows, height)]
    ends = np.cumsum([stripe_rows * columns for stripe_rows, columns in shapes])
    # One allocation gets huge pages, which many small ones would not.
    pieces = np.split(np.empty(ends[-1], dtype), ends[:-1])
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]


class StoredOperator(ForwardingOperator):
    """Keeps the lower triangle of a symmetric operator's first `rows` rows, and recomputes the rest."""

    def __init__(self, source: KernelOperator, rows: int) -> None:
        super().__init__(source)
        self.cost = READ_COST
        self._rows, self._stripes = rows, triangle(rows, TILE_ROWS, self.dtype)

        def fill(stripe: slice) -> None:
            for columns in spans(stripe.stop, TILE_COLUMNS):
                self._stripes[stripe.start // TILE_ROWS][:, columns] = source.tile(stripe, columns)

        self.engine.each(fill, spans(rows, TILE_ROWS)[::-1])

    @property
    def product_cost(self) -> float:
        return self.cost

    def astype(self, dtype: Any) -> KernelOperator:
        return self if dtype == self.dtype else super().astype(dtype)

    def coarsened(self, cut: float) -> KernelOperator:
        return self  # its entries are computed already

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        if isinstance(rows, slice) and isinstance(columns, slice):
            start, stop, _ = rows.indices(self.shape[0])
            end = min((start // TILE_ROWS + 1) * TILE_ROWS, self._rows)
            if max(stop, columns.indices(self.shape[1])[1]) <= end:
                return self._stripes[start // TILE_ROWS][start % TILE_ROWS :][: stop - start, columns].copy()
        return self.inner.tile(rows, columns)

    def product(self, V: np.ndarray) -> np.ndarray:
        recompute, outputs = self.inner.multiplier(V), V.shape[1]
        V = np.array(V, self.dtype, order="C")
        by_output = np.array(V.T, order="C")
        fused = outputs <= _MOST_FUSED_OUTPUTS and self.engine.compiles(self.shape[0] ** 2 * self.cost)
        if fused:
            from ridgewise.engines.compiled.sweeps import stored_product

        def multiply(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            if rows.start >= self._rows:
                return recompute(rows)
            stripe = self._stripes[rows.start // TILE_ROWS]
            if not fused or len(stripe) % 4:
                return stripe @ V[: rows.stop], (V[rows].T @ stripe[:, : rows.start]).T
            own = (stripe[:, rows] @ V[rows]).astype(np.float64)
            mirrored = np.zeros((outputs, rows.start), self.dtype)
            stored_product(stripe, by_output, V[rows], own, mirrored)
            return own, mirrored.T

        rest = spans(self.shape[0] - self._rows, 2 * TILE_ROWS)
        stripes = spans(self._rows, TILE_ROWS) + [
            slice(s.start + self._rows, s.stop + self._rows) for s in rest
        ]
        return self.sum_stripes(multiply, stripes[::-1], outputs)


def stored(operator: KernelOperator, reserve: float) -> KernelOperator:
    """Keep as much of a symmetric operator as there is room for, beside `reserve` bytes."""
    if operator.on_device or operator.product_cost <= READ_COST:
        return operator
    if isinstance(operator, SumOperator):
        costly = [part for part in operator.parts if part.product_cost > READ_COST]
        if len(costly) == 1:  # the others need no entries for a product
            return operator.with_parts(
                [stored(each, reserve) if each in costly else each for each in operator.parts]
            )
    engine, size = operator.engine, operator.shape[0]
    # Unless the user allows more, a speed-up is not worth much of the machine's memory.
    limited = np.isfinite(engine.max_memory)
    wanted = min(triangle_bytes(size, operator.dtype), np.inf if limited else _BYTES_PER_COST * operator.cost)
    if not engine.fits(reserve + wanted * (1 if limited else 4)):
        wanted = max(engine.memory_limit() - reserve, 0) / (1 if limited else 4)
    rows = size
    if wanted < triangle_bytes(size, operator.dtype):
        rows = max(0, int(np.sqrt(2 * wanted / operator.dtype.itemsize)) // TILE_ROWS - 1) * TILE_ROWS
    # The rest is recomputed entry by entry, without the shortcuts that a whole product may have.
    share = (rows / size) ** 2
    pays = rows > size / 3 and share * READ_COST + (1 - share) * operator.cost < operator.product_cost
    return StoredOperator(operator, rows) if pays else operator
