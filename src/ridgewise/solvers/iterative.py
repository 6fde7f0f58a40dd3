"""The iterative exact solver: it works in float32 while that converges, and then in float64."""

import logging
from dataclasses import replace

import numpy as np

from ridgewise.engines.stored import stored
from ridgewise.solvers.conjugate_gradients import conjugate_gradients, correction
from ridgewise.solvers.preconditioner import Preconditioner
from ridgewise.solvers.problem import RidgeSystem, Solution

log = logging.getLogger("ridgewise")

# Past the first condition number float32 loses more to rounding than it gains in speed. On many rows,
# where float64 entries can no longer all be stored, its products still pay up to the second.
_SINGLE_PRECISION_CONDITION, _SINGLE_PRODUCT_CONDITION, _MANY_ROWS = 1e7, 2e8, 20_000


class IterativeSolver:
    def __init__(self, system: RidgeSystem, outputs: int, max_iter: int, rng: np.random.Generator) -> None:
        self.system, self.outputs, self.max_iter, self.rng = system, outputs, max_iter, rng
        noise = system.noise
        in_range = system.amplitude.max() < 1e6 and 1e-12 < noise.min() <= noise.max() < 1e12
        # A typical entry, times the rows, estimates the largest eigenvalue.
        typical = np.abs(system.operator.tile(*rng.integers(len(noise), size=(2, 64)))).mean()
        condition = typical * (1 / noise).sum() if in_range else np.inf
        try:
            self._precondition_in(np.float32 if condition < _SINGLE_PRECISION_CONDITION else np.float64)
        except np.linalg.LinAlgError:
            self._precondition_in(np.float64)
        many = len(noise) > _MANY_ROWS and self.precondition.leaves_much and not system.operator.on_device
        single = condition < (_SINGLE_PRODUCT_CONDITION if many else _SINGLE_PRECISION_CONDITION)
        self._multiply_in(np.float32 if single else np.float64)

    def _precondition_in(self, dtype: type) -> None:
        operator, noise = self.system.operator.astype(dtype), self.system.noise
        self.precondition = Preconditioner(operator, noise, 128 * len(noise) * self.outputs, self.rng)

    def _multiply_in(self, dtype: type) -> None:
        operator = self.system.operator.astype(dtype)
        if self.precondition.leaves_much:  # then there will be enough products to pay for storing
            operator = stored(operator, self.precondition.size)
        self.fast = RidgeSystem(operator, self.system.noise)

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
        del self.fast
        if self.precondition.factor.operator.dtype == np.float32:
            del self.precondition
            self._precondition_in(np.float64)
        self._multiply_in(np.float64)
        second = iterate((first.coefficients, first.residual), left)
        return replace(second, iterations=first.iterations + second.iterations)
