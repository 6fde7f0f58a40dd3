"""What simpler models reach on the rows that an Auto estimator set aside."""

from collections.abc import Callable

import numpy as np

from ridgewise.estimators.auto import Outcome
from ridgewise.solvers.primal import PrimalSolver

_MOST_ROWS, _MOST_FEATURES = 20_000, 2000


def held_out_errors(
    outcome: Outcome, predicted: np.ndarray, error: Callable[[np.ndarray], np.ndarray]
) -> dict[str, np.ndarray]:
    """`error` of the model's predictions for the calibration rows, and of a linear and a constant model's."""
    task, linear = outcome.task, []
    for fold in outcome.plan.check_folds(_MOST_ROWS, watch=True):
        X, check, calibration = (
            task.X[rows, :_MOST_FEATURES] for rows in (fold.inner, fold.validation, fold.watched)
        )
        Y, weights = task.Y[fold.inner], task.weights[fold.inner]
        middle, level = (np.average(each, axis=0, weights=weights) for each in (X, Y))
        fits = [
            PrimalSolver(task.engine, X - middle, weights, alpha).solve(Y - level)[0]
            for alpha in (0.1, 10, 1000)
        ]
        losses = [task.score((check - middle) @ slopes + level, fold.validation).value for slopes in fits]
        linear.append((calibration - middle) @ fits[np.argmin(losses)] + level)
    return {
        "model": error(predicted),
        "linear": error(outcome.in_units(np.vstack(linear))),
        "constant": error(np.broadcast_to(outcome.centre, predicted.shape)),
    }
