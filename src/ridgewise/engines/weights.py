"""The weights W of a gradient contraction, which differentiates `sum(W * K)`."""

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple, Self

import numpy as np

from ridgewise.engines.entries import Entries


class Tile(NamedTuple):
    """The weights `left @ right` of one tile or of a batch; if `left` has no columns, `right` itself."""

    left: np.ndarray
    right: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray) -> "Tile":
        return cls(np.empty((*weights.shape[:-1], 0), weights.dtype), weights)

    def dense(self) -> np.ndarray:
        return self.left @ self.right if self.left.shape[-1] else self.right

    def times(self, factors: list[np.ndarray]) -> "Tile":
        return Tile.of(prod(factors, start=self.dense()).astype(self.right.dtype)) if factors else self


@dataclass(frozen=True)
class Weights:
    """`left @ right.T`, or `left` itself without `right`, times the entries of some operators.

    A symmetric operator reads one triangle only, so it needs symmetric weights.
    """

    left: np.ndarray
    right: np.ndarray | None = None
    factors: tuple[Entries, ...] = ()

    @classmethod
    def symmetrised(cls, left: np.ndarray, right: np.ndarray) -> Self:
        """The symmetric part of `left @ right.T`."""
        return cls(np.hstack([left, right]) / 2, np.hstack([right, left]))

    def times(self, factor: Entries) -> Self:
        return replace(self, factors=(*self.factors, factor))

    def tile(self, rows: slice, columns: slice, dtype: np.dtype) -> Tile:
        if self.right is None:
            tile = Tile.of(self.left[rows, columns].astype(dtype, order="C"))
        else:
            tile = Tile(
                self.left[rows].astype(dtype, order="C"), self.right[columns].T.astype(dtype, order="C")
            )
        return tile.times([factor.tile(rows, columns) for factor in self.factors])


@dataclass(frozen=True)
class LocalWeights:
    """Weights on the blocks of `local_blocks(rows, neighbours)`: `left @ right.mT`, made symmetric.

    `neighbours` is (n, m) for all rows; `left` and `right` are (n, m + 1, rank). Without `right`,
    `left` holds the symmetric blocks themselves.
    """

    neighbours: np.ndarray
    left: np.ndarray
    right: np.ndarray | None = None
    factors: tuple[Entries, ...] = ()

    def times(self, factor: Entries) -> Self:
        return replace(self, factors=(*self.factors, factor))

    def blocks(self, rows: slice, dtype: np.dtype) -> Tile:
        if self.right is None:
            tile = Tile.of(np.ascontiguousarray(self.left[rows], dtype))
        else:
            left, right = self.left[rows] / 2, self.right[rows]
            pair = np.concatenate([left, right], axis=2), np.concatenate([right, left], axis=2).mT
            tile = Tile(*(side.astype(dtype, order="C") for side in pair))
        return tile.times([factor.local_blocks(rows, self.neighbours[rows]) for factor in self.factors])
