"""Error bounds: how far a prediction can be from exact kernel ridge regression.

With residual r, `size = |r / sqrt(noise)|`, and any weights u on the training rows, the error at z
is within `s * size / 2` of `u'r / 2`, where `s^2` is the variance of predicting z by u.
docs/mathematics.md has the proof.
"""

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import ROUNDING, spans
from ridgewise.solvers.local import krige, nearest_columns
from ridgewise.solvers.problem import Problem, RidgeSystem, Solution, column_dots, column_norms, weighted_mean

_NEIGHBOURS = 30
_POINTS_AT_ONCE = 512


def varies(Y: np.ndarray) -> np.ndarray:
    """Whether each output differs between rows by more than its own rounding."""
    low, high = Y.min(axis=0), Y.max(axis=0)
    return high - low > 8 * np.finfo(np.float64).eps * np.maximum(high, -low)


def target_scale(Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What `tol` is relative to: each output's weighted std, or its size if it is constant."""
    share = weights / weights.max()
    share /= share.sum()
    shifted = Y - Y[0]
    spread = column_norms((shifted - share @ shifted) * np.sqrt(share)[:, None])
    return np.where(varies(Y) & (spread > 0), spread, np.abs(Y[0]))


def residual_threshold(system: RidgeSystem, tolerance: np.ndarray) -> np.ndarray:
    """The residual size that puts every prediction within `tolerance`, with room for its rounding."""
    return 0.97 * 2 * tolerance / max(system.amplitude.max(), np.finfo(np.float64).tiny ** 0.25)


def prediction_rounding(system: RidgeSystem, coefficients: np.ndarray) -> np.ndarray:
    """The worst rounding error of `k_z' coefficients`, for k(z, z) = 1."""
    return 2 * system.operator.rounding * (system.amplitude[:, 0] @ np.abs(coefficients))


def centring_size(problem: Problem, offset: np.ndarray) -> np.ndarray:
    """What centring by a rounded mean adds to the size of each output's residual.

    The exact problem's targets have a mean of zero. What ours lack of that is an error in every row,
    which the fit amplifies like any other residual. Without a ridge there is no bound to add it to.
    """
    counted = (offset != 0) & (problem.alpha > 0)
    if not counted.any():
        return np.zeros(len(offset))
    in_each_row = target_rounding(problem, offset)
    return in_each_row * np.sqrt(problem.weights.sum() / np.where(counted, problem.alpha, np.inf))


def target_rounding(problem: Problem, offset: np.ndarray) -> np.ndarray:
    """By output, how far any row's target can be from the exact problem's."""
    uncentred = np.abs(weighted_mean(problem.Y, problem.weights)) * (offset != 0)
    return uncentred + ROUNDING * np.abs(problem.Y).max(axis=0)


def size_by_factor(
    system: RidgeSystem, factor: Cholesky, solution: Solution, in_targets: np.ndarray
) -> np.ndarray:
    """A size that rests on the matrix's least eigenvalue, so that it needs no ridge; inf if that is lost.

    The error at z is at most `sqrt(k(z, z) r' inv(A) r)`. With A scaled to a unit diagonal, the trace of
    its inverse bounds the reciprocal of its least eigenvalue. `in_targets` is `target_rounding`.
    """
    rows = len(system.noise)
    scale = np.sqrt(system.amplitude**2 + system.noise[:, None])
    # The factor is of rounded entries, and rounds them again: a matrix of independent errors, twice.
    spectral_rounding = system.operator.rounding * np.sqrt(rows)
    with np.errstate(over="ignore"):
        least = 1 / (factor.inverse_diagonal() @ scale[:, 0] ** 2) - 4 * spectral_rounding
    if not least > 0:
        return np.full(len(in_targets), np.inf)
    unknown = spectral_rounding * column_norms(solution.coefficients * scale)
    unknown += in_targets * column_norms(1 / scale)
    return 2 * (column_norms(solution.residual / scale) + unknown) / np.sqrt(least)


def bound_by_factor(
    system: RidgeSystem,
    factor: Cholesky,
    test: KernelOperator,
    prior: np.ndarray,
    solution: tuple[np.ndarray, np.ndarray, np.ndarray],
    in_targets: np.ndarray,
) -> np.ndarray:
    """`|u'r| + s * size / 2`, with u each point's kriging weights on all rows: (points, outputs).

    `solution` is the coefficients, the residual and its size. Among the training rows u is small and s is
    tiny, so this holds digits that no bound for all points can. It is true for any u, however rough the
    factor. The rounding of the kernel's entries counts at its worst, as if they all erred the same way.
    """
    coefficients, residual, size = solution
    scale = np.sqrt(system.amplitude[:, 0] ** 2 + system.noise)
    entry = system.operator.rounding
    unknown = np.outer(scale, entry * (scale @ np.abs(coefficients))) + in_targets
    bound = np.empty((len(prior), len(size)))
    for points in spans(len(prior), _POINTS_AT_ONCE):
        links = test.block(points).T
        u = factor.solve(links)
        variance = prior[points] + column_dots(u, system.multiply(u) - 2 * links)
        rounding = entry * (np.sqrt(np.abs(prior[points])) + scale @ np.abs(u)) ** 2
        spread = np.sqrt(np.maximum(variance, 0) + rounding)
        bound[points] = np.abs(u.T @ residual) + np.abs(u.T) @ unknown + np.outer(spread, size / 2)
    return bound


def pointwise_bound(
    test: KernelOperator, search: NeighbourSearch, noise: np.ndarray, residual: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """The bound with u the kriging weights of each test point's neighbours: (points, outputs)."""
    neighbours = nearest_columns(test, _NEIGHBOURS, search)
    kriging = krige(test, neighbours, noise)
    centre = kriging.mean(residual[neighbours]) / 2
    # The residual's own rounding counts twice here: in the centre, and in the width.
    allowance = size - column_norms(residual / np.sqrt(noise)[:, None])
    return np.abs(centre) + np.sqrt(kriging.variance)[:, None] * (size + allowance) / 2
