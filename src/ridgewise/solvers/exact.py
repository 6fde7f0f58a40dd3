"""The choice between the direct and the iterative solver."""

from dataclasses import dataclass

import numpy as np

from ridgewise.engines.stored import triangle_bytes
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.iterative import IterativeSolver
from ridgewise.solvers.problem import RidgeSystem, Solution

MAX_ITER = 2000


@dataclass(frozen=True)
class Method:
    """How to solve, which never changes what is solved."""

    solver: str = "auto"
    max_iter: int | None = None
    seed: int = 0
    # Up to this many rows "auto" is direct: about where it stops being the faster, and it is the more exact.
    direct_rows: int = 5000


class ExactSolver:
    """Solves one system for any number of right-hand sides, and keeps its factors between them."""

    def __init__(self, system: RidgeSystem, outputs: int, method: Method) -> None:
        operator, rows = system.operator, len(system.noise)
        self.system = system
        self._can_turn_direct = False
        # In multiply-adds per entry. A direct solve costs rows / 3, and float32 halves a product's.
        product_cost = min(operator.product_cost, 64) + 2 * outputs
        if method.solver == "auto":
            certifiable = operator.positive_semidefinite and system.noise.all()
            small = rows <= method.direct_rows * max(1, product_cost / 50) + 1.5 * operator.cost
            affordable = operator.engine.fits(triangle_bytes(rows))
            direct = not certifiable or (small and affordable)
            self._can_turn_direct = not direct and affordable and method.max_iter is None
        else:
            direct = method.solver == "direct"
        # Give up iterating once it has cost what the direct solve would have.
        budget = int(np.clip(rows / product_cost, 100, MAX_ITER)) if self._can_turn_direct else MAX_ITER
        self.solver: DirectSolver | IterativeSolver
        if direct:
            self.solver = DirectSolver(system)
        else:
            budget = budget if method.max_iter is None else method.max_iter
            self.solver = IterativeSolver(system, outputs, budget, np.random.default_rng(method.seed))

    def solve(self, Y: np.ndarray, threshold: np.ndarray, start: np.ndarray | None = None) -> Solution:
        solution = self.solver.solve(Y, threshold, start)
        # A direct solve has the same allowance for rounding, so it helps only if that leaves room.
        missed = (solution.size > threshold) & (self.system.rounding(solution.coefficients) < threshold)
        if self._can_turn_direct and missed.any():
            self._can_turn_direct = False
            del self.solver
            self.solver = DirectSolver(self.system)
            return self.solver.solve(Y, threshold)
        return solution

    def solve_roughly(self, B: np.ndarray, relative_residual: float) -> np.ndarray:
        """Just the coefficients, with no float64 residual to vouch for them where that saves time."""
        return self.solver.solve_roughly(B, relative_residual)
