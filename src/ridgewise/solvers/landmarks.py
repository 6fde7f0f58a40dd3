"""Choosing a Nyström model's landmarks, and how many."""

import logging
from functools import partial

import numpy as np

from ridgewise.kernels import Kernel
from ridgewise.solvers.exact import Method
from ridgewise.solvers.nystrom import Basis, NystromSolver, nystrom_bytes, working_precision
from ridgewise.solvers.pivoted_cholesky import pivoted_cholesky
from ridgewise.solvers.problem import ridges
from ridgewise.solvers.rows import Block, MemoryRows, Rows

log = logging.getLogger("ridgewise")

_FIRST_RANK, _LARGEST_RANK = 128, 8192
# Doubling the rank must cut the held-out root mean square error by this share.
_WORTHWHILE = 0.005


def choose_landmarks(rows: Rows, kernel: Kernel, rank: int, how: str, seed: int) -> tuple[Block, np.ndarray]:
    """A sample of the rows, and the positions in it of at most `rank` landmarks, best first."""
    rng, engine, rank = np.random.default_rng(seed), rows.engine, min(rank, rows.count)
    engine.require_memory(nystrom_bytes(rank), f"A Nyström model of rank {rank:,}", "Lower the rank.")
    if how == "uniform":
        sample = rows.sample(rank, rng)
        return sample, np.arange(min(rank, len(sample.Y)))
    # Pivoting costs candidates * rank^2, so it looks at a sample.
    sample = rows.sample(max(2 * rank, min(20_000, int(2e10 / rank**2))), rng)
    operator = engine.operator(kernel, sample.X)
    for dtype in (np.float32, np.float64):  # float32 runs out of digits early on very smooth kernels
        pivots = pivoted_cholesky(
            operator.astype(dtype), rank, rng, sample.weights / sample.weights.max()
        ).pivots
        if len(pivots) == rank:
            break
    return sample, pivots if len(pivots) else np.arange(1)


def choose_rank(rows: Rows, kernel: Kernel, alpha: np.ndarray, how: str, method: Method) -> int:
    """Double the rank until predictions for held-out rows stop improving, or the budget is spent."""
    if rows.count <= 2 * _FIRST_RANK:
        return rows.count if rows.engine.affords(nystrom_bytes(rows.count)) else _FIRST_RANK
    sample = rows.sample(200_000, np.random.default_rng(method.seed))
    cut = min(5000, len(sample.Y) // 5)
    inner = MemoryRows(rows.engine, sample.X[cut:], sample.Y[cut:], sample.weights[cut:])
    # A sample of the rows needs the same ridge per row.
    error_at = partial(_held_out_error, inner, sample, cut, kernel, alpha * len(sample.Y) / rows.count)
    rank, best = _FIRST_RANK, error_at(_FIRST_RANK, how, method)
    while rank < inner.count and rows.engine.affords(nystrom_bytes(2 * rank)):
        if 2 * rank >= _LARGEST_RANK:  # taken untried, as its trial would cost as much as the fit
            return _LARGEST_RANK
        error = error_at(2 * rank, how, method)
        log.info("Nyström rank %d: held-out error %.4g", 2 * rank, error)
        if error > (1 - _WORTHWHILE) * best:
            return 2 * rank if error < best else rank
        rank, best = 2 * rank, error
    return rank


def _held_out_error(
    inner: Rows,
    sample: Block,
    cut: int,
    kernel: Kernel,
    alpha: np.ndarray,
    rank: int,
    how: str,
    method: Method,
) -> float:
    candidates, chosen = choose_landmarks(inner, kernel, rank, how, method.seed)
    basis = Basis.spanning(inner.engine, kernel, candidates.X[chosen])
    solver = NystromSolver(inner, basis, len(alpha), method, working_precision(inner, basis, alpha.min()))
    held_out = inner.engine.operator(kernel, sample.X[:cut], basis.landmarks)
    spread, errors = sample.Y.std(axis=0) + 1e-300, sample.Y[:cut].copy()
    for value, outputs in ridges(alpha):
        errors[:, outputs] -= held_out.product(
            solver.solve(value, 1e-3 * spread[outputs], outputs).coefficients
        )
    return float(np.sqrt(np.average((errors / spread) ** 2, axis=0, weights=sample.weights[:cut]).mean()))
