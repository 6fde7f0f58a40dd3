"""L-BFGS with a budget of evaluations.

SciPy's cannot carry its curvature from a coarse objective over to a finer one, and that is what
makes a handful of costly evaluations enough.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from ridgewise.tuning.schedule import Budget

Detail = TypeVar("Detail")

# Variables are logs, or scaled like them: no step moves one by more than this.
_LONGEST_STEP = 1.5
_REMEMBERED_STEPS = 40
# A step this near a right angle to its change in gradient says nothing reliable about curvature.
_LEAST_COSINE = 1e-6
# The shares of a failed step that the next try may take.
_BACKTRACK_RANGE = (0.1, 0.5)
_REACH_GROWTH = 2.0


def shortened(step: np.ndarray, longest: float) -> np.ndarray:
    """The step, scaled down if it would move a variable by more than `longest`."""
    return step * min(1.0, longest / (np.abs(step).max() + 1e-300))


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
    pairs: deque[tuple[np.ndarray, np.ndarray]] = field(
        default_factory=lambda: deque(maxlen=_REMEMBERED_STEPS)
    )

    def record(self, step: np.ndarray, change: np.ndarray) -> None:
        """Remember a step, if the loss curved upward along it."""
        if step @ change > _LEAST_COSINE * np.linalg.norm(step) * np.linalg.norm(change):
            self.pairs.append((step, change))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """The quasi-Newton step, by the two-loop recursion."""
        if not self.pairs:
            return -gradient / max(self.typical, 2 * np.abs(gradient).max())
        direction = -gradient
        shares = []
        for step, change in reversed(self.pairs):
            shares.append(step @ direction / (step @ change))
            direction = direction - shares[-1] * change
        step, change = self.pairs[-1]
        direction = direction * np.sqrt(step @ step / (change @ change))
        for (step, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / (step @ change)) * step
        return shortened(direction, _LONGEST_STEP)


def descend(
    function: Callable[[np.ndarray], Point[Detail]],
    start: np.ndarray,
    curvature: Curvature,
    budget: Budget,
    give_up: Callable[[int, float], bool],
) -> Point[Detail]:
    """The best point found within the budget, or before `give_up(evaluations used, loss)`."""
    here = function(start)
    if not np.isfinite(here.loss):
        return here
    direction = curvature.direction(here.gradient)
    losses = [here.loss]
    small_gains = 0
    # A step that overshot shows how far the next ones can be trusted.
    reach = _LONGEST_STEP
    while budget.allows(losses):
        expected = -direction @ here.gradient
        small_gains = small_gains + 1 if expected < budget.tolerance else 0
        if small_gains > budget.patience or not expected > 0 or give_up(len(losses), here.loss):
            break
        trial = function(here.position + direction)
        if np.isfinite(trial.loss):
            curvature.record(direction, trial.gradient - here.gradient)
        if trial.loss < here.loss:
            here = trial
            reach *= _REACH_GROWTH
            direction = shortened(curvature.direction(here.gradient), reach)
        else:  # to the bottom of the parabola through both ends, within reason
            bottom = expected / (2 * (trial.loss - here.loss + expected))
            direction = direction * np.clip(bottom, *_BACKTRACK_RANGE)
            reach = np.abs(direction).max()
        losses.append(here.loss)
    return here
