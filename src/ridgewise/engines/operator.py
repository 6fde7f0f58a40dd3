"""The interface that solvers see, with everything that can be built from tiles alone."""

from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from ridgewise.engines.entries import Entries
from ridgewise.engines.low_rank import LowRankFactor
from ridgewise.engines.tiles import ALL, TILE_COLUMNS, TILE_ROWS, Index, spans
from ridgewise.engines.weights import LocalWeights, Weights
from ridgewise.kernels.base import Parameters

# From a stripe of rows to its share of a product: its own rows', and its mirror image's if symmetric.
Multiplier = Callable[[slice], tuple[np.ndarray, np.ndarray]]
# Reading an entry from memory takes about as long as this many multiply-adds.
READ_COST = 8.0
# How far a float64 kernel value can be off, relative to the largest, from evaluation and summation.
ROUNDING = 8 * float(np.finfo(np.float64).eps)


def add_parameters(first: Parameters, second: Parameters) -> Parameters:
    return {name: first.get(name, 0.0) + second.get(name, 0.0) for name in first | second}


@dataclass(frozen=True)
class Gradient:
    """`sum(W * K)` and its gradient in the kernel's parameters and in the two sets of points.

    For a symmetric operator the gradient in its one set of points is `rows + columns`.
    """

    # The value, or a function that computes it where that takes a pass over the entries of its own.
    total: float | Callable[[], float]
    parameters: Parameters
    rows: np.ndarray
    columns: np.ndarray

    @cached_property
    def value(self) -> float:
        """`sum(W * K)`."""
        return self.total() if callable(self.total) else self.total

    @classmethod
    def in_parameters(
        cls, shape: tuple[int, int], total: float | Callable[[], float], parameters: Parameters
    ) -> "Gradient":
        """Where there is no gradient in the points, as for sparse ones."""
        return cls(total, parameters, np.zeros((shape[0], 0)), np.zeros((shape[1], 0)))


class KernelOperator(Entries):
    """A kernel matrix between row points and column points; the columns are the training side.

    Arguments and results are NumPy arrays on every device. Tiles have the operator's `dtype`.
    """

    symmetric: bool
    positive_semidefinite: bool
    # Multiply-adds per entry, roughly; solvers plan with it.
    cost: float
    # The error of a float64 entry, relative to sqrt(k(x, x) k(z, z)).
    rounding: float = ROUNDING
    # The Matérn nu that the kernel resembles between close points.
    smoothness: float = np.inf
    # Whether products run on another device, which computes entries faster than the host reads them.
    on_device: bool = False

    @property
    def product_cost(self) -> float:
        """`cost`, unless a product needs no entries."""
        return self.cost

    @property
    def multiplies_quickly(self) -> bool:
        """Whether two products take less time than forming the entries once and reading them."""
        return self.product_cost <= READ_COST

    @abstractmethod
    def diagonal(self) -> np.ndarray:
        """k(x, x) for each row point."""

    def cross(self, X: Any) -> "KernelOperator":
        """The operator between new row points and the same columns."""
        raise TypeError("A precomputed kernel cannot be evaluated at new points.")

    def transposed(self) -> "KernelOperator":
        """Rows and columns swapped, for tiles and products."""
        other = copy(self)
        other.shape = self.shape[::-1]
        other.swap_sides()
        return other

    def swap_sides(self) -> None:
        """Swap the row and the column points of a copy. A symmetric operator has nothing to swap."""
        if not self.symmetric:
            raise NotImplementedError

    def astype(self, dtype: Any) -> "KernelOperator":
        """The same symmetric operator in another working precision, where it has one."""
        return self

    def coarsened(self, cut: float) -> "KernelOperator":
        """An operator whose products may take entries below `cut` for zero. Its `rounding` ignores that."""
        return self

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        """Differentiate `sum(weights * K)`. An operator that cannot has no parameters."""
        return Gradient.in_parameters(self.shape, partial(self._weighted_sum, weights), {})

    def row_slopes(self, weights: Weights | LocalWeights) -> np.ndarray:
        """The `rows` of `contract`, which an operator may find without the rest: (rows, features)."""
        slopes = self.contract(weights).rows
        if not slopes.size:
            raise ValueError(
                "A precomputed or callable kernel has no slopes in X: "
                "use a kernel name, or ridgewise.kernels."
            )
        return slopes

    def _weighted_sum(self, weights: Weights | LocalWeights) -> float:
        def over_stripe(rows: slice) -> float:
            if isinstance(weights, LocalWeights):
                blocks = self.local_blocks(rows, weights.neighbours[rows])
                return float(np.vdot(weights.blocks(rows, self.dtype).dense(), blocks))
            total = 0.0
            for columns, mirror in self.tiles_of(rows):
                share = float(
                    np.vdot(weights.tile(rows, columns, self.dtype).dense(), self.tile(rows, columns))
                )
                total += 2 * share if mirror else share
            return total

        return sum(self.engine.map(over_stripe, self.stripes()))

    def metric(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Row and column coordinates in which near means correlated, if the kernel has any."""
        return None

    def separation(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Coordinates that only part equal points from others. They add to a `metric`, but make none."""
        return None

    def low_rank(self, capacity: int) -> LowRankFactor:
        """Room for a partial Cholesky factor of this symmetric operator."""
        return LowRankFactor(self, capacity)

    @property
    def factor_room(self) -> float:
        """The bytes that such a factor may take on a device, or zero if it is held in host memory."""
        return 0.0

    def block(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        """`tile`, on all threads."""
        chosen = np.arange(self.shape[0])[rows]
        out = np.empty((len(chosen), len(np.arange(self.shape[1])[columns])), self.dtype)

        def fill(part: slice) -> None:
            out[part] = self.tile(chosen[part], columns)

        self.engine.each(fill, spans(len(chosen), self.stripe_height(out.shape[1])))
        return out

    @staticmethod
    def stripe_height(columns: int) -> int:
        """How many rows of this width make a tile that is neither wasteful nor far out of cache."""
        return max(128, 2 * TILE_ROWS * TILE_COLUMNS // max(columns, 1))

    def stripes(self, height: int = TILE_ROWS) -> list[slice]:
        # The longest stripes of a triangle go first, so that the threads finish together.
        return spans(self.shape[0], height)[:: -1 if self.symmetric else 1]

    def tiles_of(self, rows: slice, width: int = TILE_COLUMNS) -> list[tuple[slice, bool]]:
        """The column ranges of a stripe, and whether each also stands for its mirror image."""
        if not self.symmetric:
            return [(columns, False) for columns in spans(self.shape[1], width)]
        return [(columns, True) for columns in spans(rows.start, width)] + [(rows, False)]

    def product(self, V: np.ndarray) -> np.ndarray:
        """`K @ V` in float64, for V of shape (columns, outputs)."""
        # Tall stripes share the cost of packing the columns; short ones keep all threads busy.
        stripes = self.stripes(int(np.clip(self.shape[0] // 4096, 1, 4)) * TILE_ROWS)
        return self.sum_stripes(self.multiplier(V), stripes, V.shape[1])

    def multiplier(self, V: np.ndarray) -> Multiplier:
        V = V.astype(self.dtype, copy=False)

        def multiply(rows: slice) -> tuple[np.ndarray, np.ndarray]:
            own = np.zeros((rows.stop - rows.start, V.shape[1]))
            mirrored = np.empty((rows.start if self.symmetric else 0, V.shape[1]))
            for columns, mirror in self.tiles_of(rows, TILE_ROWS * TILE_COLUMNS // min(len(own), 512)):
                tile = self.tile(rows, columns)
                own += tile @ V[columns]
                if mirror:
                    mirrored[columns] = tile.T @ V[rows]
            return own, mirrored

        return multiply

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        """`K.T @ (weights * (K @ V - Y))` in float64, from one evaluation of a tall K."""
        V, height = V.astype(self.dtype), self.stripe_height(self.shape[1])

        def pull(start: int) -> np.ndarray:
            total = np.zeros(V.shape[::-1])
            for row in range(start, min(start + 16 * height, self.shape[0]), height):
                rows = slice(row, row + height)
                tile = self.tile(rows, ALL)
                errors = tile @ V if Y is None else tile @ V - Y[rows]
                total += (errors * weights[rows, None]).astype(self.dtype).T @ tile
            return total

        return reduce(np.add, self.engine.map(pull, range(0, self.shape[0], 16 * height))).T

    def scattered(self, factors: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
        """A (size, columns) sketch, whose row s adds up `factors[i] * K[i]` over `slots[i] == s`."""
        scatter = sparse.csr_array(
            (factors.astype(self.dtype), (slots, np.arange(len(slots)))), shape=(size, len(slots))
        )
        out, height = np.zeros((size, self.shape[1]), self.dtype), self.stripe_height(self.shape[1])

        def fill(targets: slice) -> None:
            starts = scatter.indptr[targets.start : targets.stop + 1]
            for first in range(starts[0], starts[-1], height):
                own = slice(first, min(first + height, starts[-1]))
                count = own.stop - first
                piece = scatter.data[own], np.arange(count), (starts - first).clip(0, count)
                out[targets] += sparse.csr_array(piece) @ self.tile(scatter.indices[own], ALL)

        self.engine.each(fill, spans(size, max(1, min(height, 4 * height * size // len(slots)))))
        return out

    def sum_stripes(self, multiply: Multiplier, stripes: list[slice], outputs: int) -> np.ndarray:
        """Add up each stripe's own rows and its mirror image's, in an order that no thread affects."""
        out = np.zeros((self.shape[0], outputs))
        for rows, (own, mirrored) in zip(stripes, self.engine.map(multiply, stripes), strict=True):
            out[rows] += own
            out[: len(mirrored)] += mirrored
        return out
