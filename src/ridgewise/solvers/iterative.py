"""The iterative exact solver: it works in float32 while that converges, and then in float64."""

import logging
from dataclasses import replace

import numpy as np

from ridgewise.engines.stored import stored
from ridgewise.solvers.conjugate_gradients import conjugate_gradients, correction
from ridgewise.solvers.preconditioner import Preconditioner
from ridgewise.solvers.problem import RidgeSystem, Solution

log = logging.getLogger("ridgewise")

# Past this condition number float32 loses more to rounding than it gains in speed.
_SINGLE_PRECISION_CONDITION = 1e7


class IterativeSolver:
    def __init__(self, system: RidgeSystem, outputs: int, max_iter: int, rng: np.random.Generator) -> None:
        self.system, self.outputs, self.max_iter, self.rng = system, outputs, max_iter, rng
        noise = system.noise
        in_range = system.amplitude.max() < 1e6 and 1e-12 < noise.min() <= noise.max() < 1e12
        # A typical entry, times the rows, estimates the largest eigenvalue.
        typical = np.abs(system.operator.tile(*rng.integers(len(noise), size=(2, 64)))).mean()
        single = in_range and typical * (1 / noise).sum() < _SINGLE_PRECISION_CONDITION
        try:
            self._prepare(np.float32 if single else np.float64)
        except np.linalg.LinAlgError:
            self._prepare(np.float64)

    def _prepare(self, dtype: type) -> None:
        operator, noise = self.system.operator.astype(dtype), self.system.noise
        self.precondition = Preconditioner(operator, noise, 128 * len(noise) * self.outputs, self.rng)
        if self.precondition.leaves_much:  # then there will be enough products to pay for storing
            operator = stored(operator, self.precondition.size)
        self.fast = RidgeSystem(operator, noise)

    def solve_roughly(self, B: np.ndarray, relative_residual: float) -> np.ndarray:
        goal = relative_residual * self.system.norm(B)
        return correction(self.fast, self.precondition, B, goal, self.max_iter)[0]

    def solve(self, Y: np.ndarray, threshold: np.ndarray, start: np.ndarray | None = None) -> Solution:
        def residual_of(coefficients: np.ndarray) -> np.ndarray:
            return Y - self.system.multiply(coefficients)

        def iterate(state: tuple[np.ndarray, np.ndarray], budget: int) -> Solution:
            return conjugate_gradients(
                self.system, self.fast, self.precondition, residual_of, state, threshold, budget
            )

        first = iterate(
            (np.zeros(Y.shape), Y) if start is None else (start, residual_of(start)), self.max_iter
        )
        left = self.max_iter - first.iterations
        if self.fast.operator.dtype == np.float64 or not left or (first.size <= threshold).all():
            return first
        log.debug("float32 stalled after %d iterations; going on in float64", first.iterations)
        del self.fast, self.precondition
        self._prepare(np.float64)
        second = iterate((first.coefficients, first.residual), left)
        return replace(second, iterations=first.iterations + second.iterations)
