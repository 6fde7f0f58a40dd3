"""Local models: kernel ridge regression on each point's nearest training rows."""

from dataclasses import dataclass

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.small_systems import solve_blocks
from ridgewise.engines.tiles import spans

_BATCH = 64


def nearest_columns(
    operator: KernelOperator, count: int, search: NeighbourSearch | None = None
) -> np.ndarray:
    """Each row point's nearest column points in the kernel's metric. `search` saves building a tree."""
    metric = operator.metric()
    if metric is None:
        raise ValueError(
            "A local model needs a kernel with a distance, such as Gaussian or Matern, and dense X."
        )
    search = search or NeighbourSearch(metric[1])
    return search.nearest(operator.engine, metric[0], min(count, operator.shape[1]))


@dataclass(frozen=True)
class Kriging:
    """`weights[i] @ Y[neighbours[i]]` predicts point i, whose posterior variance is `variance[i]`.

    `solved[i]` is the local system's solution for the extra right-hand sides, if any were given.
    """

    weights: np.ndarray
    variance: np.ndarray
    solved: np.ndarray

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Predict from the neighbours' values, which are (points, m, outputs)."""
        return np.einsum("bi,bio->bo", self.weights, values)


def krige(
    operator: KernelOperator,
    neighbours: np.ndarray,
    noise: np.ndarray,
    extra: np.ndarray | None = None,
) -> Kriging:
    """Solve each row point's system on its neighbours. `extra` is (points, m, outputs)."""
    count = neighbours.shape[1]
    compiled = operator.engine.compiles(len(neighbours) * count**3 / 2)

    def solve(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        near = neighbours[rows]
        blocks = operator.local_blocks(rows, near)
        link, prior, ridge = blocks[:, -1, :-1], blocks[:, -1, -1], noise[near]
        sides = link[:, :, None] if extra is None else np.dstack([link, extra[rows]])
        solved = solve_blocks(blocks, ridge, sides, compiled)
        u = solved[:, :, 0]
        # This form is an upper bound for any u, so an inexact solve cannot make it too small.
        image = np.einsum("bij,bj->bi", blocks[:, :-1, :-1], u) + ridge * u
        variance = prior + np.einsum("bi,bi->b", u, image - 2 * link)
        spread = np.sqrt(np.abs(np.einsum("bii->bi", blocks)))
        rounding = operator.rounding * (spread[:, -1] + np.einsum("bi,bi->b", np.abs(u), spread[:, :-1])) ** 2
        return solved, np.minimum(np.maximum(variance, 0) + rounding, np.abs(prior))

    solved, variance = zip(*operator.engine.map(solve, spans(len(neighbours), _BATCH)), strict=True)
    stacked = np.concatenate(solved)
    return Kriging(stacked[:, :, 0], np.concatenate(variance), stacked[:, :, 1:])
