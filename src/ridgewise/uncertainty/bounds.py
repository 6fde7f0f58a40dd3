"""Error bounds: how far a prediction can be from exact kernel ridge regression.

With residual r, `size = |r / sqrt(noise)|`, and any weights u on the training rows, the error at z
is within `s * size / 2` of `u'r / 2`, where `s^2` is the variance of predicting z by u.
docs/mathematics.md has the proof.
"""

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import ROUNDING
from ridgewise.solvers.local import krige, nearest_columns
from ridgewise.solvers.problem import Problem, RidgeSystem, column_norms, weighted_mean

_NEIGHBOURS = 30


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
    in_each_row = np.abs(weighted_mean(problem.Y, problem.weights)) + ROUNDING * np.abs(problem.Y).max(axis=0)
    return in_each_row * np.sqrt(problem.weights.sum() / np.where(counted, problem.alpha, np.inf))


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
