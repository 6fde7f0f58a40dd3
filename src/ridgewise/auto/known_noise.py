"""A noise that the user states: one std for all rows, or one for each."""

from typing import Any

import numpy as np

from ridgewise.tables.distinct import DistinctRows

# Beside noisy rows, an exact one counts as having this share of their noise.
_EXACT_SHARE = 1e-4


def noise_and_weights(noise: Any, weights: np.ndarray) -> tuple[float | None, np.ndarray]:
    """The std at a weight of one, and the weights that give each row its own."""
    if noise is None:
        return None, weights
    stds = np.asarray(noise, np.float64)
    if stds.shape not in ((), weights.shape):
        raise ValueError(
            f"noise has shape {stds.shape}: give one number, or one for each of the {len(weights):,} rows."
        )
    if not (np.isfinite(stds) & (stds >= 0)).all():
        raise ValueError("noise is a standard deviation, so it must be finite and not negative.")
    if not stds.any():
        return 0.0, weights
    usual = float(np.median(stds[stds > 0]))
    return usual, weights / np.maximum(stds / usual, _EXACT_SHARE) ** 2


def require_one_target_each(X: np.ndarray, Y: np.ndarray, rows: DistinctRows) -> None:
    """Without noise, rows at one point must agree. `X` is the `rows`, encoded, and Y is the user's."""
    counted = np.flatnonzero(rows.position >= 0)
    _, first, points = np.unique(X[rows.position[counted]], axis=0, return_index=True, return_inverse=True)
    twins = counted[first[points]]
    differ = (np.abs(Y[counted] - Y[twins]) > 1e-9 * np.ptp(Y[counted], axis=0)).any(axis=1)
    if differ.any():
        one, other = twins[differ][0], counted[differ][0]
        raise ValueError(
            f"noise=0 asks to interpolate, but rows {one} and {other} (counting from 0) have the same "
            "inputs and conflicting targets. Correct one of them, or give a noise above 0."
        )
