"""The iterative exact solver: it works in float32 while that converges, and then in float64."""

import logging
from dataclasses import replace

import numpy as np

from ridgewise.engines.stored import stored_if_cheaper
from ridgewise.solvers.conjugate_gradients import conjugate_gradients
from ridgewise.solvers.preconditioner import Preconditioner, factor_bytes
from ridgewise.solvers.problem import RidgeSystem, Solution

log = logging.getLogger("ridgewise")

# Below this ratio of ridge to prior variance, over sqrt(rows), float32 rounding swamps the ridge.
_SINGLE_PRECISION_RIDGE = 2e-8


class IterativeSolver:
    def __init__(self, system: RidgeSystem, outputs: int, max_iter: int, rng: np.random.Generator) -> None:
        self.system, self.outputs, self.max_iter, self.rng = system, outputs, max_iter, rng
        rows, variance = len(system.noise), system.amplitude[:, 0] ** 2
        in_range = variance.max() < 1e12 and 1e-12 < system.noise.min() <= system.noise.max() < 1e12
        single = in_range and (system.noise >= _SINGLE_PRECISION_RIDGE * np.sqrt(rows) * variance).all()
        try:
            self._prepare(np.float32 if single else np.float64)
        except np.linalg.LinAlgError:
            self._prepare(np.float64)

    def _prepare(self, dtype: type) -> None:
        operator, rows = self.system.operator.astype(dtype), len(self.system.noise)
        engine, vectors = operator.engine, 8 * 16 * rows * self.outputs
        # This rank balances the preconditioner's cost, rows * rank^2, against some dozens of products.
        rank = min(int(8 * np.sqrt(rows)), rows)
        while rank > 16 and not engine.fits(factor_bytes(rows, rank, operator.dtype) + vectors):
            rank = int(0.8 * rank)
        needed = factor_bytes(rows, rank, operator.dtype) + vectors
        engine.require_memory(needed, f"An exact solve of {rows:,} rows", "Use approximation='nystrom'.")
        self.fast = RidgeSystem(stored_if_cheaper(operator, needed), self.system.noise)
        self.precondition = Preconditioner(operator, self.system.noise, rank, self.rng)
        log.debug("Preconditioned %d rows at rank %d in %s", rows, rank, operator.dtype)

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
        stalled = (first.size > threshold).any() and first.iterations < self.max_iter
        if not stalled or self.fast.operator.dtype == np.float64:
            return first
        del self.fast, self.precondition
        self._prepare(np.float64)
        second = iterate((first.coefficients, first.residual), self.max_iter - first.iterations)
        return replace(second, iterations=first.iterations + second.iterations)
