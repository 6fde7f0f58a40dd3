"""What simpler models predict for the rows that were set aside."""

import numpy as np

from ridgewise.auto.trials import Trial
from ridgewise.engines.cholesky import gram
from ridgewise.solvers.problem import weighted_mean

_MOST_ROWS, _MOST_FEATURES = 20_000, 2000
# Relative to the largest eigenvalue: from least squares, to rounding, up to the mean alone.
_RIDGES = np.logspace(-13, 1, 29)


def linear_predictions(trial: Trial) -> np.ndarray:
    """Ridge regression on the plan's training rows, at each output's best ridge by leave-one-out."""
    task, plan = trial.task, trial.plan
    rows = plan.training[-_MOST_ROWS:]
    X, Y, weights = task.X[rows, :_MOST_FEATURES], task.Y[rows], task.weights[rows]
    middle, level = weighted_mean(X, weights), weighted_mean(Y, weights)
    root = np.sqrt(weights)[:, None]
    X, Y = (X - middle) * root, (Y - level) * root
    energies, axes = _principal_axes(trial, X)
    scores = X @ axes
    projections = scores.T @ Y
    gains = 1 / (energies[:, None] + _RIDGES * energies.max(initial=1.0))
    freedom = np.maximum(1 - weights[:, None] / weights.sum() - scores**2 @ gains, 1e-12)
    losses = [
        (((Y - scores @ (projections * gain[:, None])) / free[:, None]) ** 2).sum(axis=0)
        for gain, free in zip(gains.T, freedom.T, strict=True)
    ]
    slopes = axes @ (projections * gains[:, np.argmin(losses, axis=0)])
    return trial.in_units((task.X[plan.calibration, :_MOST_FEATURES] - middle) @ slopes + level)


def constant_predictions(trial: Trial) -> np.ndarray:
    """The mean of the plan's training rows."""
    return np.tile(trial.centre, (len(trial.plan.calibration), 1))


def _principal_axes(trial: Trial, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of `X.T @ X` that rise above its rounding, and their vectors."""
    if len(X) < X.shape[1]:
        _, lengths, transposed = np.linalg.svd(X, full_matrices=False)
        energies, axes = lengths**2, transposed.T
    else:
        energies, axes = np.linalg.eigh(gram(trial.task.engine, X))
    kept = energies > 1e-14 * energies.max()
    return energies[kept], axes[:, kept]
