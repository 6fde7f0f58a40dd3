"""The range that a regressor's predictions and intervals stay in."""

from numbers import Real
from typing import Any

import numpy as np

from ridgewise.models.committee import Committee
from ridgewise.solvers.problem import weighted_mean
from ridgewise.uncertainty.bounds import target_scale

# Targets pile up near zero if this share of them is within this many stds of it. A uniform one's is not.
_PILE_SHARE, _PILE_WIDTH = 0.1, 0.2
# A log link suits targets that are this skewed, and this wide beside their mean.
_LEAST_SKEW, _LEAST_VARIATION = 0.5, 0.25


def is_skewed(Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whether each output has a long upper tail, and is near enough to zero for ratios to matter."""
    mean, std = weighted_mean(Y, weights), target_scale(Y, weights) + 1e-300
    return (weighted_mean(((Y - mean) / std) ** 3, weights) > _LEAST_SKEW) & (std > _LEAST_VARIATION * mean)


def check_range(target_range: Any) -> None:
    """Refuse anything but "auto", None, or a pair of which either end may be None."""
    if target_range is None or isinstance(target_range, str):
        return
    ends = list(target_range)
    if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
        raise ValueError(
            f"target_range must be (low, high), with None for an open end, not {target_range!r}."
        )
    low, high = _closed(ends)
    if not low < high:
        raise ValueError(f"target_range must have its low end below its high end, not {target_range!r}.")


def target_range_of(
    target_range: Any, Y: np.ndarray, weights: np.ndarray, committee: Committee
) -> np.ndarray:
    """The lowest and the highest value of each output: (2, outputs)."""
    automatic = isinstance(target_range, str)
    ends = np.tile(
        _closed((None, None) if automatic or target_range is None else target_range)[:, None], Y.shape[1]
    )
    if automatic:
        piled_up = np.quantile(Y, _PILE_SHARE, axis=0) < _PILE_WIDTH * target_scale(Y, weights)
        has_log_link = any(member.link == "log" for member in committee.members)
        ends[0, (Y.min(axis=0) >= 0) & (piled_up | (has_log_link & is_skewed(Y, weights)))] = 0.0
    return ends


def _closed(ends: Any) -> np.ndarray:
    low, high = ends
    return np.array([-np.inf if low is None else low, np.inf if high is None else high], np.float64)
