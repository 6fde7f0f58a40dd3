"""How an Auto estimator did on rows that neither its tuning nor the scored fit saw."""

from dataclasses import dataclass

import numpy as np

from ridgewise.auto.baselines import constant_predictions, linear_predictions
from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.solvers.problem import column_norms


@dataclass(frozen=True)
class HeldOut:
    """Predictions for training rows that were set aside, kept for the summary and the report.

    For a regressor `actual`, `predicted` and `spread` are shaped like `predict`'s result. For a
    classifier `actual` holds indices into `classes_` and `predicted` holds probabilities.
    """

    rows: np.ndarray
    actual: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    # Intervals are `predicted +- q * spread`, with q a quantile of |actual - predicted| / spread.
    spread: np.ndarray | None
    # RMSE per output, or the error rate, under the keys "model", "linear" and "constant".
    errors: dict[str, np.ndarray]


def held_out(
    sample: Sample, trials: list[Trial], predicted: np.ndarray, spread: np.ndarray | None
) -> HeldOut:
    """Score `predicted` and the baselines on the trials' calibration rows, each against its own target."""
    rows = np.concatenate([trial.plan.calibration for trial in trials])
    actual, weights, targets = sample.actual[rows], sample.weights[rows], sample.targets
    guesses = {
        "model": predicted,
        "linear": np.vstack([linear_predictions(trial) for trial in trials]),
        "constant": np.vstack([constant_predictions(trial) for trial in trials]),
    }
    shares = weights / weights.sum()
    if targets.classes is not None:
        labels = actual.argmax(axis=1)
        errors = {
            name: np.array([shares @ (guess.argmax(axis=1) != labels)]) for name, guess in guesses.items()
        }
        return HeldOut(sample.origin[rows], labels, predicted, weights, None, errors)
    errors = {
        name: column_norms((guess - actual) * np.sqrt(shares)[:, None]) for name, guess in guesses.items()
    }
    shaped_spread = None if spread is None else targets.shaped(spread)
    return HeldOut(
        sample.origin[rows], targets.shaped(actual), targets.shaped(predicted), weights, shaped_spread, errors
    )
