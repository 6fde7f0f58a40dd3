"""Preconditioned conjugate gradients in a fast precision, corrected by float64 residuals."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ridgewise.solvers.problem import Solution, SolveStatus, column_dots, column_norms

Apply = Callable[[np.ndarray], np.ndarray]


class System(Protocol):
    """A positive definite matrix. All arrays are (size, outputs); norms are by output."""

    def multiply(self, V: np.ndarray) -> np.ndarray: ...

    def norm(self, residual: np.ndarray) -> np.ndarray: ...

    def rounding(self, coefficients: np.ndarray) -> np.ndarray: ...


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def correction(
    system: System, precondition: Apply, residual: np.ndarray, goal: np.ndarray, max_iter: int
) -> tuple[np.ndarray, int]:
    """Iterate until the residual meets `goal`, or sinks into the system's own rounding."""
    # Unit residuals keep float32 clear of overflow and of the subnormals.
    unit = column_norms(residual) + np.finfo(np.float64).tiny
    residual, goal = residual / unit, goal / unit
    step, smooth_step = np.zeros_like(residual), np.zeros_like(residual)
    smooth_residual, direction = residual.copy(), np.zeros_like(residual)
    energy, active = np.zeros(len(goal)), np.ones(len(goal), bool)
    for iteration in range(1, max_iter + 1):
        preconditioned = precondition(residual)
        previous, energy = energy, column_dots(residual, preconditioned)
        direction = preconditioned + _ratio(energy, previous) * direction
        image = system.multiply(direction)
        curvature = column_dots(direction, image)
        # Rounding has made the matrix or the preconditioner indefinite, if either sign is wrong.
        active &= (curvature > 0) & (energy > 0)
        length = _ratio(energy * active, curvature)
        step += length * direction
        residual = residual - length * image
        # The residuals zigzag. Their best running average falls steadily, and reaches the goal sooner.
        change = residual - smooth_residual
        old, new, gap = (system.norm(each) ** 2 for each in (smooth_residual, residual, change))
        share = np.clip(_ratio(old + gap - new, 2 * gap), 0, 1) * active
        smooth_residual += share * change
        smooth_step += share * (step - smooth_step)
        active &= system.norm(smooth_residual) > np.maximum(goal, system.rounding(smooth_step))
        if not active.any():
            return smooth_step * unit, iteration
    return smooth_step * unit, max_iter


def conjugate_gradients(
    exact: System,
    fast: System,
    precondition: Apply,
    residual_of: Apply,
    start: tuple[np.ndarray, np.ndarray],
    threshold: np.ndarray,
    max_iter: int,
) -> Solution:
    """Improve `start`, coefficients with their residual, until each output's size meets `threshold`.

    Also stops at `max_iter`, and when a round with `fast` no longer shrinks the true residual.
    """
    coefficients, residual = (array.copy() for array in start)
    iterations, improving = 0, np.ones(len(threshold), bool)
    while True:
        norm, allowance = exact.norm(residual), exact.rounding(coefficients)
        open_ = np.flatnonzero(improving & (norm + allowance > threshold) & (norm > allowance / 4))
        if not len(open_) or iterations >= max_iter:
            size = norm + allowance
            status = SolveStatus.of(size, threshold, out_of_iterations=iterations >= max_iter)
            return Solution(coefficients, residual, size, iterations, "iterative", status)
        goal = 0.9 * np.maximum(threshold - allowance, 0)[open_]
        step, used = correction(fast, precondition, residual[:, open_], goal, max_iter - iterations)
        iterations += used
        trial = coefficients.copy()
        trial[:, open_] += step
        trial_residual = residual_of(trial)
        trial_norm = exact.norm(trial_residual)
        better = trial_norm < norm
        coefficients[:, better], residual[:, better] = trial[:, better], trial_residual[:, better]
        improving &= trial_norm < norm / 3
