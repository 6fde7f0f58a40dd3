"""What simpler models predict for the rows that were set aside."""

import numpy as np

from ridgewise.auto.study import Study
from ridgewise.engines.cholesky import gram
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tuning.losses import softmax
from ridgewise.uncertainty.probabilities import Link

_MOST_ROWS, _MOST_FEATURES = 20_000, 2000
_LINK_CELLS, _FEWEST_LINK_ROWS = 6000, 300
# Relative to the largest eigenvalue: from least squares, to rounding, up to the mean alone.
_RIDGES = np.logspace(-13, 1, 29)


def linear_predictions(study: Study, width: int) -> np.ndarray:
    """Ridge regression on the first `width` columns, at each output's best ridge by leave-one-out.

    For classes, the leave-one-out scores also calibrate its probabilities.
    """
    task, plan, width = study.task, study.plan, min(width, _MOST_FEATURES)
    rows = plan.training[-_MOST_ROWS:]
    X, Y, weights = task.X[rows, :width], task.Y[rows], task.weights[rows]
    middle, level = weighted_mean(X, weights), weighted_mean(Y, weights)
    root = np.sqrt(weights)[:, None]
    X, Y = (X - middle) * root, (Y - level) * root
    energies, axes = _principal_axes(study, X)
    scores = X @ axes
    projections = scores.T @ Y
    gains = 1 / (energies[:, None] + _RIDGES * energies.max(initial=1.0))
    freedom = np.maximum(1 - weights[:, None] / weights.sum() - scores**2 @ gains, 1e-12)
    losses = [
        (((Y - scores @ (projections * gain[:, None])) / free[:, None]) ** 2).sum(axis=0)
        for gain, free in zip(gains.T, freedom.T, strict=True)
    ]
    best = np.argmin(losses, axis=0)
    slopes = projections * gains[:, best]
    predicted = study.in_units((task.X[plan.calibration, :width] - middle) @ (axes @ slopes) + level)
    if task.is_regression:
        return predicted
    few = slice(max(_FEWEST_LINK_ROWS, _LINK_CELLS // Y.shape[1]))
    left_out = study.Y[rows][few] - ((Y - scores @ slopes) / (freedom[:, best] * root))[few]
    return softmax(Link.fitted(left_out, study.Y[rows][few], weights[few]).logits(predicted))


def constant_predictions(study: Study) -> np.ndarray:
    """The mean of the plan's training rows, or each class's share of them."""
    return np.tile(study.centre, (len(study.plan.calibration), 1))


def _principal_axes(study: Study, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of `X.T @ X` that rise above its rounding, and their vectors."""
    if len(X) < X.shape[1]:
        _, lengths, transposed = np.linalg.svd(X, full_matrices=False)
        energies, axes = lengths**2, transposed.T
    else:
        energies, axes = np.linalg.eigh(gram(study.task.engine, X))
    kept = energies > 1e-14 * energies.max()
    return energies[kept], axes[:, kept]
