"""The base of operators that have the same entries as another."""

from typing import Any

import numpy as np

from ridgewise.engines.low_rank import LowRankFactor
from ridgewise.engines.operator import Gradient, KernelOperator, Multiplier
from ridgewise.engines.tiles import ALL, Index
from ridgewise.engines.weights import LocalWeights, Weights


class ForwardingOperator(KernelOperator):
    """Hands every job to `inner`, so that a subclass keeps all the fast paths that it does not replace."""

    def __init__(self, inner: KernelOperator) -> None:
        self.inner = inner
        self.engine = inner.engine
        self.shape = inner.shape
        self.symmetric = inner.symmetric
        self.dtype = inner.dtype
        self.positive_semidefinite = inner.positive_semidefinite
        self.cost = inner.cost
        self.rounding = inner.rounding
        self.smoothness = inner.smoothness
        self.on_device = inner.on_device

    @property
    def product_cost(self) -> float:
        return self.inner.product_cost

    @property
    def multiplies_quickly(self) -> bool:
        return self.inner.multiplies_quickly

    @property
    def factor_room(self) -> float:
        return self.inner.factor_room

    def tile(self, rows: Index, columns: Index) -> np.ndarray:
        return self.inner.tile(rows, columns)

    def block(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        return self.inner.block(rows, columns)

    def diagonal(self) -> np.ndarray:
        return self.inner.diagonal()

    def cross(self, X: Any) -> KernelOperator:
        return self.inner.cross(X)

    def swap_sides(self) -> None:
        self.inner = self.inner.transposed()

    def astype(self, dtype: Any) -> KernelOperator:
        other = self.inner.astype(dtype)
        return self if other is self.inner else self.around(other)

    def coarsened(self, cut: float) -> KernelOperator:
        other = self.inner.coarsened(cut)
        return self if other is self.inner else self.around(other)

    def around(self, inner: KernelOperator) -> KernelOperator:
        """What takes this operator's place when `inner` changes. By default the wrapping is dropped."""
        return inner

    def contract(self, weights: Weights | LocalWeights) -> Gradient:
        return self.inner.contract(weights)

    def row_slopes(self, weights: Weights | LocalWeights) -> np.ndarray:
        return self.inner.row_slopes(weights)

    def metric(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.inner.metric()

    def separation(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.inner.separation()

    def local_blocks(self, rows: Index, neighbours: np.ndarray) -> np.ndarray:
        return self.inner.local_blocks(rows, neighbours)

    def low_rank(self, capacity: int) -> LowRankFactor:
        return self.inner.low_rank(capacity)

    def product(self, V: np.ndarray) -> np.ndarray:
        return self.inner.product(V)

    def multiplier(self, V: np.ndarray) -> Multiplier:
        return self.inner.multiplier(V)

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        return self.inner.normal_product(V, weights, Y)

    def scattered(self, factors: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
        return self.inner.scattered(factors, slots, size)
