"""Blocked, randomly pivoted Cholesky: a Nyström approximation that picks its own columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from ridgewise.engines import KernelOperator
from ridgewise.engines.operator import spans

_BLOCK = 160


@dataclass(frozen=True)
class PartialCholesky:
    """`K ~ factor @ factor.T`, exact in the columns `pivots`; `leftover` is the diagonal's error."""

    factor: np.ndarray
    pivots: np.ndarray
    leftover: np.ndarray


def independent_subset(matrix: np.ndarray, tolerance: float) -> tuple[np.ndarray, np.ndarray]:
    """Greedy pivots whose leftover variance exceeds `tolerance`, and their Cholesky factor."""
    if not matrix.diagonal().max() > tolerance:  # LAPACK takes its first pivot without looking
        return np.empty(0, np.intp), np.empty((0, 0))
    lower, order, rank, _ = lapack.dpstrf(matrix, tol=tolerance, lower=True)
    return order[:rank] - 1, np.tril(lower[:rank, :rank])


def pivoted_cholesky(
    operator: KernelOperator,
    rank: int,
    rng: np.random.Generator,
    importance: np.ndarray | None = None,
    enough: float = 0.0,
) -> PartialCholesky:
    """Draw pivots in proportion to `importance * leftover`, up to `rank` of them.

    Further pivots cost ever more, so it stops once that sum is below `enough * (pivots / rank)^2`.
    """
    size, dtype = operator.shape[0], operator.dtype
    diagonal = np.maximum(operator.diagonal(), 0)
    leftover, negligible = diagonal.copy(), 100 * np.finfo(dtype).eps * diagonal
    # Transposed, so that memory past the rank reached is never touched.
    rows, pivots = np.empty((min(rank, size), size), dtype), np.empty(0, np.intp)
    while len(pivots) < len(rows):
        mass = np.where(leftover > negligible, leftover, 0) * (1.0 if importance is None else importance)
        if not mass.sum() > enough * (len(pivots) / rank) ** 2:
            break
        done = rows[: len(pivots)]
        drawn = np.unique(rng.choice(size, _BLOCK, p=mass / mass.sum()))
        known = done[:, drawn]
        core = (operator.tile(drawn, drawn) - known.T @ known).astype(np.float64)
        # Drop the draws that the others in the block mostly explain, as drawing one by one would.
        spread = np.sqrt(leftover[drawn])
        chosen, lower = independent_subset(core / spread / spread[:, None], 0.1)
        chosen = chosen[: len(rows) - len(pivots)]
        if not len(chosen):
            leftover[drawn] = 0
            continue
        whitener = lapack.dtrtri(lower[: len(chosen), : len(chosen)], lower=True)[0] / spread[chosen]
        new = rows[len(pivots) : len(pivots) + len(chosen)]
        _extend(operator, done, new, drawn[chosen], whitener.astype(dtype), leftover)
        pivots = np.concatenate([pivots, drawn[chosen]])
        leftover[pivots] = 0
    return PartialCholesky(rows[: len(pivots)].T, pivots, np.maximum(leftover, 0))


def _extend(
    operator: KernelOperator,
    done: np.ndarray,
    new: np.ndarray,
    pivots: np.ndarray,
    whitener: np.ndarray,
    leftover: np.ndarray,
) -> None:
    known = np.ascontiguousarray(done[:, pivots].T)

    def fill(columns: slice) -> None:
        piece = whitener @ (operator.tile(pivots, columns) - known @ done[:, columns])
        new[:, columns] = piece
        leftover[columns] -= np.einsum("ij,ij->j", piece, piece)

    operator.engine.each(fill, spans(len(leftover), 1024))
