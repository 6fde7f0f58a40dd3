"""How an Auto estimator did on rows that neither its tuning nor the scored fit saw."""

from dataclasses import dataclass

import numpy as np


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
