"""Operators whose entries are held in memory."""

from copy import copy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ridgewise.engines.operator import TILE_ROWS, Gradient, Index, KernelOperator, spans
from ridgewise.engines.weights import LocalWeights, Weights
from ridgewise.kernels.mapped import dense

if TYPE_CHECKING:
    from ridgewise.engines.engine import Engine


class MatrixOperator(KernelOperator):
    """A precomputed kernel matrix. Its "points" are its rows of kernel values."""

    def __init__(self, engine: "Engine", matrix: Any, dtype: type = np.float64) -> None:
        self.engine, self.matrix, self.shape = engine, matrix, matrix.shape
        self.symmetric, self.dtype, self.cost = True, np.dtype(dtype), 8.0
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


class StoredOperator(KernelOperator):
    """Keeps the lower triangle of a symmetric operator, for kernels that cost more than a read."""

    def __init__(self, source: KernelOperator) -> None:
        self.source, self.engine, self.shape, self.dtype = source, source.engine, source.shape, source.dtype
        self.symmetric, self.positive_semidefinite = True, source.positive_semidefinite
        self.cost, self.rounding = 8.0, source.rounding
        self._stripes = triangle(self.shape[0], TILE_ROWS, self.dtype)

        def fill(rows: slice) -> None:
            for columns, _ in self.tiles_of(rows):
                self._stripes[rows.start // TILE_ROWS][:, columns] = source.tile(rows, columns)

        self.engine.each(fill, self.stripes())

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        if isinstance(rows, slice) and isinstance(columns, slice):
            start, stop, _ = rows.indices(self.shape[0])
            number, offset = divmod(start, TILE_ROWS)
            stripe = self._stripes[number]
            if stop <= stripe.shape[1] and columns.indices(self.shape[1])[1] <= stripe.shape[1]:
                return stripe[offset : offset + stop - start, columns].copy()
        return self.source.tile(rows, columns)

    def product(self, V: np.ndarray) -> np.ndarray:
        V = V.astype(self.dtype, copy=False)

        def multiply(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            stripe = self._stripes[rows.start // TILE_ROWS]
            return stripe @ V[: rows.stop], (V[rows].T @ stripe[:, : rows.start]).T

        return self.sum_stripes(multiply, self.stripes(), V.shape[1])

    def diagonal(self) -> np.ndarray:
        return self.source.diagonal()

    def metric(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.source.metric()

    def local_blocks(self, rows: Index, neighbours: np.ndarray) -> np.ndarray:
        return self.source.local_blocks(rows, neighbours)

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        return self.source.contract(weights)


def stored_if_cheaper(operator: KernelOperator, reserve: float = 0.0) -> KernelOperator:
    """Store a costly symmetric operator if there is room for it beside `reserve` bytes."""
    size = triangle_bytes(operator.shape[0], operator.dtype)
    # Unless the user sets a limit, a speed-up is not worth more than a quarter of the free memory.
    margin = 1 if np.isfinite(operator.engine.max_memory) else 4
    if operator.cost >= 64 and operator.engine.fits(margin * size + reserve):
        return StoredOperator(operator)
    return operator
