"""A sparse inverse Cholesky factor of what a low-rank factor leaves of the kernel matrix."""

import numpy as np
from scipy import sparse

from ridgewise.engines import KernelOperator
from ridgewise.engines.low_rank import LowRankFactor
from ridgewise.engines.neighbours import NONE, NeighbourSearch, spatial_order
from ridgewise.engines.small_systems import solve_blocks
from ridgewise.engines.tiles import spans


def vecchia_whitener(
    operator: KernelOperator,
    points: np.ndarray,
    factor: LowRankFactor,
    noise: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> sparse.csr_array:
    """G, with `G.T @ G` close to the inverse of `K - factor @ factor.T + diag(noise)`.

    Each of its rows regresses one row on its `count` nearest earlier rows, in the metric of `points`.
    """
    engine, size = operator.engine, len(noise)
    points = points.clip(-1e15, 1e15).astype(np.float32)
    # In a random order early rows lean on far neighbours and late rows on near ones: all scales count.
    order, compiled = rng.permutation(size), engine.compiles(size * count**3.0)
    rows = spatial_order(points) if compiled else np.arange(size)
    found = NeighbourSearch(points[order]).nearest(engine, points[rows], count, np.argsort(order)[rows])
    absent = found == NONE
    members = np.column_stack([np.where(absent, rows[:, None], order[found]), rows])

    def regress(part: slice) -> np.ndarray:
        own, near = rows[part], members[part, :-1]
        blocks = operator.local_blocks(own, near)
        factor.subtract_from(blocks, members[part])
        # A huge noise takes a missing neighbour out of the regression.
        link, shift = blocks[:, -1, :-1], np.where(absent[part], 1e100, noise[near])
        coefficients = solve_blocks(blocks, shift, link[:, :, None], compiled)[:, :, 0]
        variance = np.maximum(blocks[:, -1, -1] - np.vecdot(link, coefficients), 0) + noise[own]
        return (
            np.column_stack([-coefficients * ~absent[part], np.ones(len(own))]) / np.sqrt(variance)[:, None]
        )

    entries = np.concatenate(list(engine.map(regress, spans(size, 128))))
    starts = np.arange(0, entries.size + 1, count + 1)
    return sparse.csr_array((entries.ravel(), members.ravel(), starts), shape=(size, size))
