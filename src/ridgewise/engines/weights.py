"""The weights W of a gradient contraction, which differentiates `sum(W * K)`."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

if TYPE_CHECKING:
    from ridgewise.engines.operator import KernelOperator


@dataclass(frozen=True)
class Weights:
    """`left @ right.T`, or `left` itself without `right`, times the entries of some operators.

    A symmetric operator reads one triangle only, so it needs symmetric weights.
    """

    left: np.ndarray
    right: np.ndarray | None = None
    factors: tuple["KernelOperator", ...] = ()

    @classmethod
    def symmetrised(cls, left: np.ndarray, right: np.ndarray) -> Self:
        """The symmetric part of `left @ right.T`."""
        return cls(np.hstack([left, right]) / 2, np.hstack([right, left]))

    def times(self, factor: "KernelOperator") -> Self:
        return replace(self, factors=(*self.factors, factor))

    def tile(self, rows: slice, columns: slice, dtype: np.dtype) -> np.ndarray:
        if self.right is None:
            tile = self.left[rows, columns].astype(dtype, order="C")
        else:
            tile = np.dot(self.left[rows].astype(dtype), self.right[columns].astype(dtype).T)
        for factor in self.factors:
            tile *= factor.tile(rows, columns)
        return tile


@dataclass(frozen=True)
class LocalWeights:
    """Weights on the blocks of `local_blocks(rows, neighbours)`: `left @ right.mT`, made symmetric.

    `neighbours` is (n, m) for all rows; `left` and `right` are (n, m + 1, rank).
    """

    neighbours: np.ndarray
    left: np.ndarray
    right: np.ndarray
    factors: tuple["KernelOperator", ...] = ()

    def times(self, factor: "KernelOperator") -> Self:
        return replace(self, factors=(*self.factors, factor))

    def blocks(self, rows: slice, dtype: np.dtype) -> np.ndarray:
        left, right = self.left[rows].astype(dtype) / 2, self.right[rows].astype(dtype)
        blocks = np.concatenate([left, right], axis=2) @ np.concatenate([right, left], axis=2).mT
        for factor in self.factors:
            blocks *= factor.local_blocks(rows, self.neighbours[rows])
        return blocks
