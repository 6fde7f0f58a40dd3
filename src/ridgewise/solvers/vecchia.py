"""A sparse inverse Cholesky factor of what a low-rank factor leaves of the kernel matrix."""

import numpy as np
from scipy import sparse

from ridgewise.engines import KernelOperator
from ridgewise.engines.neighbours import NONE, NeighbourSearch, solve_blocks, spatial_order
from ridgewise.engines.operator import spans


class Vecchia:
    """Regresses each row on its nearest earlier rows, under `K - factor @ factor.T + diag(noise)`."""

    def __init__(
        self, operator: KernelOperator, points: np.ndarray, noise: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.operator, self.noise = operator, noise
        # In a random order early rows lean on far neighbours and late rows on near ones: all scales count.
        self.order = rng.permutation(len(noise))
        self.position = np.argsort(self.order)
        self.points = points.clip(-1e15, 1e15).astype(np.float32)
        self.search = NeighbourSearch(self.points[self.order])

    def neighbours(self, rows: np.ndarray, count: int) -> np.ndarray:
        found = self.search.nearest(self.operator.engine, self.points[rows], count, self.position[rows])
        return np.where(found == NONE, NONE, self.order[found])

    def regress(
        self, factor: np.ndarray, rows: np.ndarray, neighbours: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's coefficients on its neighbours, and the variance that remains."""
        count = neighbours.shape[1]
        coefficients, variance = np.empty(neighbours.shape), np.empty(len(rows))
        compiled = self.operator.engine.compiles(self.operator.shape[0] * count**3.0)

        def fill(part: slice) -> None:
            own, absent = rows[part], neighbours[part] == NONE
            near = np.where(absent, own[:, None], neighbours[part])
            blocks = self.operator.local_blocks(own, near)
            members = np.column_stack([near, own])
            for few in spans(len(own), 4):  # few enough that the gathered rows stay in cache
                gathered = factor[members[few]]
                blocks[few] -= gathered @ gathered.mT
            link = blocks[:, -1, :-1]
            # A huge noise takes a missing neighbour out of the regression.
            shift = np.where(absent, 1e100, self.noise[near])
            coefficients[part] = solve_blocks(blocks, shift, link[:, :, None], compiled)[:, :, 0] * ~absent
            left = blocks[:, -1, -1] - np.einsum("ij,ij->i", link, coefficients[part])
            variance[part] = np.maximum(left, 0) + self.noise[own]

        self.operator.engine.each(fill, spans(len(rows), 128))
        return coefficients, variance

    def whitener(self, factor: np.ndarray, count: int) -> sparse.csr_array:
        """G with `G.T @ G` close to the inverse. Its rows are in an order that keeps neighbours close."""
        rows = spatial_order(self.points)
        neighbours = self.neighbours(rows, count)
        coefficients, variance = self.regress(factor, rows, neighbours)
        entries = np.column_stack([-coefficients, np.ones(len(rows))]) / np.sqrt(variance)[:, None]
        columns = np.column_stack([np.maximum(neighbours, 0), rows]).astype(np.int32)
        starts = np.arange(0, entries.size + 1, count + 1)
        return sparse.csr_array((entries.ravel(), columns.ravel(), starts), shape=(len(rows), len(rows)))
