"""Solving a batch of small linear systems."""

import numpy as np


def solve_blocks(blocks: np.ndarray, shift: np.ndarray, B: np.ndarray, compiled: bool) -> np.ndarray:
    """Solve `(blocks[i, :m, :m] + diag(shift[i])) X[i] = B[i]` for B of shape (count, m, outputs)."""
    solutions = np.array(B, np.float64, order="C")
    left = np.arange(len(B))
    if compiled:
        from ridgewise.engines.compiled import small_systems

        small_systems.solve(np.ascontiguousarray(blocks, np.float64), np.ascontiguousarray(shift), solutions)
        left = np.flatnonzero(~np.isfinite(solutions[:, 0, 0]))
    if len(left):
        order = B.shape[1]
        matrices = blocks[left, :order, :order] + shift[left, None] * np.eye(order)
        try:
            solutions[left] = np.linalg.solve(matrices, B[left])
        except np.linalg.LinAlgError:  # exactly singular, as with duplicates and no ridge
            solutions[left] = np.linalg.pinv(matrices, hermitian=True) @ B[left]
    return solutions
