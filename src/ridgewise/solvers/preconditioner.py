"""The preconditioner of the exact solver: a Nyström factor, plus a Vecchia factor where that pays."""

import numpy as np
from scipy import sparse

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import READ_COST
from ridgewise.solvers.pivoted_cholesky import pivoted_cholesky
from ridgewise.solvers.vecchia import vecchia_whitener

_NEIGHBOURS = 30
# The most that the low-rank factor takes, unless max_memory allows more.
_DEFAULT_BYTES = 2e9
# Vecchia suits what a low rank leaves over if that is short-ranged: for a kernel rougher than the
# first of these, or for points that locally fill fewer dimensions than the second. Elsewhere it hurts.
_ROUGH, _FEW_DIMENSIONS = 2.0, 5.5


class Preconditioner:
    """The inverse of `F F' + inv(G' G)`: F is of low rank, and G sparse or just diagonal.

    `size` is its memory in bytes, with the `reserve` that the caller needs beside it.
    """

    def __init__(
        self, operator: KernelOperator, noise: np.ndarray, reserve: float, rng: np.random.Generator
    ) -> None:
        self.engine, rows, metric = operator.engine, len(noise), operator.metric()
        short_ranged = (
            metric is not None
            and rows > 4 * _NEIGHBOURS
            and (operator.smoothness < _ROUGH or _local_dimension(operator, metric[1], rng) < _FEW_DIMENSIONS)
        )
        rank = self._affordable_rank(operator, short_ranged, reserve)
        # The factor's own rounding must not pass for signal. The system itself gets no such floor.
        noise = np.maximum(noise, 30 * np.finfo(operator.dtype).eps * operator.diagonal())
        on_device = operator.factor_room > 0
        iteration = rows * np.clip(operator.product_cost / READ_COST, 0.03, 1)

        def enough(pivots: int) -> float:
            # Iterations go with the root of the leftover per pivot, over the noise, and the set-up costs as
            # much as pivots^2 / (8 iteration) of them. On a device it costs little beside products.
            per_pivot = pivots / rank if on_device else (pivots**2 / (50 * iteration)) ** 2
            return noise.min() * pivots * per_pivot

        partial = pivoted_cholesky(operator, rank, rng, noise.min() / noise, enough)
        self.factor, excess = partial.factor, partial.leftover / noise
        del partial
        self.leaves_much = excess.mean() > 0.03
        # Counting the average leftover as noise speeds the first iterations; each row's own slows them all.
        self.whitener = sparse.diags_array(1 / np.sqrt(noise * (1 + excess.mean())), format="csr")
        if metric is not None and short_ranged and np.log1p(excess).mean() > 0.5:
            self.factor.store_by_rows()
            self.whitener = vecchia_whitener(operator, metric[1], self.factor, noise, _NEIGHBOURS, rng)
        self.core = self._core() if self.factor.rank else None

    def _affordable_rank(self, operator: KernelOperator, short_ranged: bool, reserve: float) -> int:
        rows, itemsize = operator.shape[0], operator.dtype.itemsize
        device_room = operator.factor_room
        # Vecchia needs a second copy of the factor for a moment.
        per_rank = 0 if device_room else rows * itemsize * (2 if short_ranged else 1)

        def size(rank: int) -> float:
            return reserve + per_rank * rank + 24 * rank**2 + 60 * _NEIGHBOURS * rows * short_ranged

        # This balances the set-up, rows * rank^2, against some dozens of products of rows^2 each.
        rank = int(min((6 if short_ranged else 16 if itemsize == 4 else 13) * np.sqrt(rows), rows))
        if device_room:
            rank = min(rank, max(int(device_room / (8 * rows)), 16))
        elif not np.isfinite(self.engine.max_memory):
            rank = min(rank, max(int(_DEFAULT_BYTES / per_rank), 100))
        while rank > 16 and not self.engine.fits(size(rank)):
            rank = int(0.8 * rank)
        self.size = size(rank)
        self.engine.require_memory(
            self.size, f"An exact solve of {rows:,} rows", "Use approximation='nystrom'."
        )
        return rank

    def _core(self) -> Cholesky:
        """The factor of `I + (G F)' (G F)`."""
        core = self.factor.gram(self.whitener)
        return Cholesky.of(self.engine, core, 1 + np.finfo(self.factor.operator.dtype).eps * core.diagonal())

    def _sparse_inverse(self, V: np.ndarray) -> np.ndarray:
        return self.whitener.T @ (self.whitener @ V)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        solved = self._sparse_inverse(residual)
        if self.core is None:
            return solved
        explained = self.factor.expand(self.core.solve(self.factor.project(solved)))
        return self._sparse_inverse(residual - explained)


def _local_dimension(operator: KernelOperator, points: np.ndarray, rng: np.random.Generator) -> float:
    """From how much further a point's 32nd neighbour is than its 8th: by 4 ^ (1 / dimension)."""
    centres = points[rng.integers(len(points), size=32)]
    neighbours = NeighbourSearch(points).nearest(operator.engine, centres, 33)
    near, far = (np.linalg.norm(points[neighbours[:, k]] - centres, axis=1) + 1e-300 for k in (8, 32))
    return np.log(4) / (np.median(np.log(far) - np.log(near)) + 1e-9)
