"""L-BFGS with a budget of evaluations.

SciPy's cannot carry its curvature from a coarse objective over to a finer one, and that is what
makes a handful of costly evaluations enough.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

Detail = TypeVar("Detail")

# Variables are logs, or scaled like them: no step moves one by more than this.
_LONGEST_STEP = 1.5


@dataclass(frozen=True)
class Point(Generic[Detail]):
    """An infinite loss marks a point that could not be evaluated."""

    position: np.ndarray
    loss: float
    gradient: np.ndarray
    detail: Detail


@dataclass
class Curvature:
    """Recent steps, each with the change in gradient that it caused."""

    # Sets the first step, before any curvature is known.
    typical: float = 0.05
    pairs: deque[tuple[np.ndarray, np.ndarray]] = field(default_factory=lambda: deque(maxlen=40))

    def record(self, step: np.ndarray, change: np.ndarray) -> None:
        if step @ change > 1e-6 * np.linalg.norm(step) * np.linalg.norm(change):
            self.pairs.append((step, change))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        if not self.pairs:
            return -gradient / max(self.typical, 2 * np.abs(gradient).max())
        direction, shares = -gradient, []
        for step, change in reversed(self.pairs):
            shares.append(step @ direction / (step @ change))
            direction = direction - shares[-1] * change
        step, change = self.pairs[-1]
        direction = direction * np.sqrt(step @ step / (change @ change))
        for (step, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / (step @ change)) * step
        return direction * min(1.0, _LONGEST_STEP / (np.abs(direction).max() + 1e-300))


def descend(
    function: Callable[[np.ndarray], Point[Detail]],
    start: np.ndarray,
    curvature: Curvature,
    evaluations: int,
    tolerance: float,
    patience: int,
    give_up: Callable[[int, float], bool],
) -> Point[Detail]:
    """The best point found.

    Stops early after `patience` steps in a row that were expected to gain less than `tolerance`,
    or once `give_up(evaluations used, loss)`.
    """
    here, direction, small_gains = function(start), None, 0
    for used in range(1, evaluations if np.isfinite(here.loss) else 0):
        direction = curvature.direction(here.gradient) if direction is None else direction
        expected = -direction @ here.gradient
        small_gains = small_gains + 1 if expected < tolerance else 0
        if small_gains > patience or not expected > 0 or give_up(used, here.loss):
            break
        trial = function(here.position + direction)
        if np.isfinite(trial.loss):
            curvature.record(direction, trial.gradient - here.gradient)
        if trial.loss < here.loss:
            here, direction = trial, None
        else:  # to the bottom of the parabola through both ends, within reason
            direction = direction * np.clip(expected / (2 * (trial.loss - here.loss + expected)), 0.1, 0.5)
    return here
