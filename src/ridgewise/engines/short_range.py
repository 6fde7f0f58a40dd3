"""Products that skip the tiles in which every entry of a stationary kernel is provably negligible."""

from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from ridgewise.engines.leaves import Leaves
from ridgewise.engines.operator import ROUNDING
from ridgewise.engines.resources import Resources
from ridgewise.engines.stationary import StationaryOperator
from ridgewise.kernels.pairings import SQUARED_DISTANCE
from ridgewise.kernels.profiles import FAR
from ridgewise.kernels.stationary import StationaryKernel

# With fewer training rows, or fewer new ones, ordering the points takes longer than it saves.
LEAST_COLUMNS, _LEAST_ROWS = 10_000, 256
# The most that the entries skipped in any one row come to, in Euclidean norm.
SKIPPED = ROUNDING / 16
# The most points in a leaf. New points are usually sparser, so their leaves would be wide.
_LEAF, _NEW_LEAF = 320, 96
# Skipping has a cost of its own, so it is left off where more than this share of tiles would remain.
_WORTHWHILE = 0.8
_STATISTICS = np.geomspace(1e-2, FAR, 2000)
_SAMPLE = 64


class ShortRangeOperator(StationaryOperator):
    """Its products leave out each pair of leaves whose boxes are so far apart that no entry exceeds `cut`.

    A row of what is left out has a norm of at most `SKIPPED`, so a product with v errs by at most
    `SKIPPED * |v|` in each row. That is the form in which certificates count `rounding`, which includes it.
    """

    def __init__(self, engine: Resources, kernel: StationaryKernel, X: Any, dtype: np.dtype) -> None:
        super().__init__(engine, kernel, X, dtype)
        self.rounding += SKIPPED
        self.cut = SKIPPED / np.sqrt(self.shape[1])
        self._rows = self._columns = Leaves(self.B, self.scale, _LEAF)

    def cross(self, X: Any) -> Self:
        other = super().cross(X)
        other._rows = Leaves(other.A, self.scale, _NEW_LEAF) if other.shape[0] else self._rows
        other._plan_anew()
        return other

    def swap_sides(self) -> None:
        super().swap_sides()
        self._rows, self._columns = self._columns, self._rows
        self.cut = SKIPPED / np.sqrt(self.shape[1])
        self._plan_anew()

    def coarsened(self, cut: float) -> Self:
        other = copy(self)
        other.cut = max(cut, self.cut)
        other._plan_anew()
        return other

    def _plan_anew(self) -> None:
        vars(self).pop("_near", None)

    @cached_property
    def _near(self) -> list[np.ndarray] | None:
        """For each leaf of rows, the leaves of columns that count. None if the product is better dense."""
        if min(self.shape) < _LEAST_ROWS or not self._sweeps_directly:
            return None
        # Profiles only fall. One step past the first negligible value covers the distances' own rounding.
        limit = _STATISTICS[np.argmax(self.kernel.profile(_STATISTICS)[0] <= self.cut) + 1]
        # A sample spares long-ranged kernels the trees.
        rows, columns = (np.linspace(0, count - 1, _SAMPLE).astype(int) for count in self.shape)
        if (self.statistic(self.A[rows], self.B[columns]) < limit).mean() > _WORTHWHILE:
            return None
        squared = self.kernel.pairing is SQUARED_DISTANCE
        near = [self._rows.within(limit, leaf, self._columns, squared) for leaf in range(len(self._rows))]
        return near if self._share(near) <= _WORTHWHILE else None

    def _share(self, near: list[np.ndarray]) -> float:
        return sum(map(len, near)) / (len(self._rows) * len(self._columns))

    @property
    def product_cost(self) -> float:
        return self.cost if self._near is None else self.cost * self._share(self._near)

    def product(self, V: np.ndarray) -> np.ndarray:
        near = self._near
        if near is None:
            return super().product(V)
        from ridgewise.engines.compiled import sweeps

        rows, columns, outputs = self._rows.points, self._columns.points, V.shape[1]
        by_leaf = self._columns.arrange(V)
        by_output = np.ascontiguousarray(by_leaf.transpose(2, 0, 1))
        unused = np.empty((0, 0), self.dtype)

        def sweep(leaf: int, others: np.ndarray, own: np.ndarray, mirror: bool) -> np.ndarray:
            B = columns.take(others, axis=0).reshape(-1, columns.shape[2])
            vectors = by_output.take(others, axis=1).reshape(outputs, len(B))
            mirrored = np.zeros((len(B) if mirror else 0, outputs))
            U = by_leaf[leaf] if mirror else unused
            sweeps.product(self._fast_form, rows[leaf], B, vectors, U, own, mirrored)
            return mirrored.reshape(-1, columns.shape[1], outputs)

        def multiply(leaf: int) -> tuple[np.ndarray, np.ndarray]:
            own = np.zeros((rows.shape[1], outputs))
            if not self.symmetric:
                return own, sweep(leaf, near[leaf], own, mirror=False)
            sweep(leaf, np.array([leaf]), own, mirror=False)
            return own, sweep(leaf, near[leaf][near[leaf] < leaf], own, mirror=True)

        out = np.zeros((*rows.shape[:2], outputs))
        for leaf, (own, mirrored) in enumerate(self.engine.map(multiply, range(len(rows)))):
            out[leaf] += own
            if self.symmetric:
                out[near[leaf][: len(mirrored)]] += mirrored
        return self._rows.restore(out)
