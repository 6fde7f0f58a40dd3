"""Minimising `sum(w * loss(offset + f(x))) + alpha |f|^2 / 2` by Newton steps on the weighted ridge solver.

With `f = K a`, the gradient is the function whose coefficients are `alpha a + w * slope`. A Newton step
solves a ridge problem whose row weights are the loss's curvature. Building that solver is the costly
part, so it is kept while the curvature stays near: as a preconditioner, or as a factor that L-BFGS corrects.
Several classes start with the cheaper `SampledSteps`, and keep to those while they gain enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from ridgewise.engines import KernelOperator
from ridgewise.engines.stored import stored, triangle_bytes
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.iterative import IterativeSolver
from ridgewise.solvers.likelihoods import Likelihood
from ridgewise.solvers.problem import RidgeSystem, column_norms
from ridgewise.solvers.sampled_steps import SampledSteps, most_sampled

# Up to this many rows steps are direct, and to half as many more past this ratio of variance to noise.
_DIRECT_ROWS, _EASY_CONDITION = 1900, 5.0
_MOST_STEPS = 100
_MEMORY = 12
# The solvers are built again once the curvature has moved by this much, as a typical log of a ratio.
_DRIFT = 0.6
# Until then an iterative step follows each row's curvature by up to this factor.
_REACH = 4.0
# A step that leaves more than this share of the gradient is slow.
_SLOW = 0.5
# A row's curvature counts as at least this share of the typical one, which keeps its noise finite.
_LEAST_CURVATURE = 1e-5
# The relative residual of an iterative step, and its most iterations.
_INNER_RESIDUAL, _INNER_ITERATIONS = 0.04, 60
# float32 serves up to this ratio of the kernel's total variance to the noise.
_SINGLE_CONDITION = 2e6
_LONGEST_STEP = 4.0
# From this many rows on, steps are sampled until so many of them in a row leave this share of the gradient.
_SAMPLED_ROWS, _PATIENCE, _STALLED = 1200, 10, 0.4

ByRow = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Iterate:
    """Coefficients, and the function's values at the training rows."""

    coefficients: np.ndarray
    fitted: np.ndarray

    def moved(self, direction: "Iterate", length: float) -> "Iterate":
        """After a step."""
        return Iterate(
            self.coefficients + length * direction.coefficients, self.fitted + length * direction.fitted
        )


def _ridge_step(
    solver: DirectSolver | IterativeSolver, wanted: np.ndarray, curvature: np.ndarray
) -> np.ndarray:
    side = (wanted / curvature)[:, None]
    if isinstance(solver, IterativeSolver):
        return solver.solve_roughly(side, _INNER_RESIDUAL, 1 / curvature)
    return solver.solve_roughly(side, _INNER_RESIDUAL)


class NewtonSolver:
    """One likelihood's problem. Y is (rows, outputs), and `offset` is by output."""

    def __init__(
        self,
        operator: KernelOperator,
        likelihood: Likelihood,
        Y: np.ndarray,
        weights: np.ndarray,
        alpha: float,
        offset: np.ndarray,
    ) -> None:
        self.operator = operator
        self.likelihood = likelihood
        self.Y = Y
        self.offset = offset
        # In units of the ridge, so that nothing depends on the units of Y.
        self.weights = weights[:, None] / alpha
        self.amplitude = np.sqrt(operator.diagonal())
        self.steps = 0
        self._whole_steps = 0
        typical = self.weights * likelihood.curvature(offset[None])
        self._least = _LEAST_CURVATURE * float(np.median(typical.max(axis=1)))
        self._condition = self.amplitude**2 @ typical.max(axis=1)
        single = self._condition < _SINGLE_CONDITION and len(Y) > 200
        self._use(np.float32 if single else np.float64)
        self._is_sampling = self._sampling_pays()

    def _sampling_pays(self) -> bool:
        rows, outputs = self.Y.shape
        affordable = self.operator.engine.affords(2 * outputs * triangle_bytes(most_sampled(rows)))
        return (
            self.likelihood.coupled and rows >= _SAMPLED_ROWS and affordable and not self.operator.on_device
        )

    @cached_property
    def name(self) -> str:
        """The kind of ridge solver that takes the steps."""
        rows, outputs = self.Y.shape
        affordable = self.operator.engine.affords((outputs + 1) * triangle_bytes(rows))
        # Under a small ridge, iterating takes many more products.
        most = _DIRECT_ROWS * (1.5 if self._condition > _EASY_CONDITION * rows else 1)
        return "direct" if rows <= most and affordable else "iterative"

    @property
    def dtype(self) -> np.dtype:
        """The precision of the steps."""
        return self._fast.dtype

    def _use(self, dtype: type) -> None:
        self._solvers: list[DirectSolver | IterativeSolver] | SampledSteps = []
        self._built_for = np.empty(0)
        self._fast = stored(self.operator.astype(dtype), 0)
        self._unseen = 30 * np.finfo(self._fast.dtype).eps * np.linalg.norm(self.amplitude**2)

    def _slope(self, fitted: np.ndarray) -> np.ndarray:
        return self.weights * (self.likelihood.mean(self.offset + fitted) - self.Y)

    def _curvature(self, fitted: np.ndarray) -> np.ndarray:
        return np.maximum(self.weights * self.likelihood.curvature(self.offset + fitted), self._least)

    def distance(self, at: Iterate) -> float:
        """A bound on `|f - f*|` from the duality gap, apart from rounding: see docs/mathematics.md."""
        eta = self.offset + at.fitted
        gradient = at.coefficients + self._slope(at.fitted)
        spread = self.weights * self.likelihood.divergence_weights(eta)
        dual_mean = self.Y - at.coefficients / self.weights
        # A row whose dual is not valid, or whose loss is all but flat, counts by its gradient's own norm.
        in_loss = self.likelihood.is_valid(dual_mean) & (spread.min(axis=1) > self._least**2)
        through_loss = np.sqrt(2) * np.linalg.norm(gradient[in_loss] / np.sqrt(spread[in_loss]))
        through_norm = self.amplitude[~in_loss] @ np.linalg.norm(gradient[~in_loss], axis=1)
        return float(np.hypot(through_loss, through_norm))

    def rounding(self, at: Iterate) -> float:
        """What the rounding of `fitted` can add to `distance`."""
        spread = (self.weights * self.likelihood.divergence_weights(self.offset + at.fitted)).max(axis=1)
        in_fitted = RidgeSystem(self.operator, 1 / np.maximum(spread, self._least)).rounding(at.coefficients)
        in_mean = self.operator.rounding * np.sqrt(spread.sum()) * (1 + np.abs(self.offset).max())
        return float(np.sqrt(2) * (column_norms(in_fitted[:, None])[0] + in_mean))

    def solve_roughly(self, tolerance: float, start: np.ndarray | None = None) -> Iterate:
        """Until `distance` meets the tolerance, with no float64 product to vouch for it."""
        at = Iterate(np.zeros(self.Y.shape), np.zeros(self.Y.shape))
        if start is not None:
            at = self._line_search(at, Iterate(start, self._fast.product(start)), self._slope)
        return self._minimise(at, self._slope, self._curvature, lambda at: self.distance(at) <= tolerance)

    def solve(self, tolerance: float, start: np.ndarray | None = None) -> tuple[Iterate, float]:
        """The solution with its fitted values in float64, and a bound on its distance from the exact one."""
        at, best = self.solve_roughly(tolerance / 2, start), np.inf
        while True:
            at = Iterate(at.coefficients, self.operator.product(at.coefficients))
            distance, allowance = self.distance(at), self.rounding(at)
            if (
                distance + allowance <= tolerance
                or distance < allowance / 4
                or self._whole_steps >= 2 * _MOST_STEPS
            ):
                return at, distance + allowance
            if not distance < best / 3:
                if self._fast.dtype == np.float64:
                    return at, distance + allowance
                self._use(np.float64)
            best = distance
            at = self._minimise(
                at, self._slope, self._curvature, lambda at: self.distance(at) <= tolerance / 2
            )

    def adjoint(self, at: Iterate, B: np.ndarray, relative_residual: float) -> Iterate:
        """v with `(K + inv(H)) v = B`, for H the loss's Hessian at a solution over alpha."""
        eta, curvature = self.offset + at.fitted, self._curvature(at.fitted)

        def slope(fitted: np.ndarray) -> np.ndarray:
            return self.weights * self.likelihood.hessian_product(eta, fitted - B)

        def size(at: Iterate) -> float:
            return float(np.linalg.norm((at.coefficients + slope(at.fitted)) / np.sqrt(curvature)))

        start = Iterate(np.zeros(B.shape), np.zeros(B.shape))
        goal = relative_residual * size(start)
        return self._minimise(start, slope, lambda _: curvature, lambda at: size(at) <= goal)

    def _minimise(
        self, at: Iterate, slope: ByRow, curvature: ByRow, done: Callable[[Iterate], bool]
    ) -> Iterate:
        if self._is_sampling:
            at = self._descend(at, slope, curvature, done)
            if done(at):
                return at
            self._is_sampling = False
            self._solvers = []
        before = self.steps
        at = self._descend(at, slope, curvature, done)
        self._whole_steps += self.steps - before
        return at

    def _descend(
        self, at: Iterate, slope: ByRow, curvature: ByRow, done: Callable[[Iterate], bool]
    ) -> Iterate:
        memory: list[tuple[Iterate, np.ndarray]] = []
        gradient = at.coefficients + slope(at.fitted)
        sizes = [np.inf] * _PATIENCE
        for _ in range(_MOST_STEPS):
            if done(at):
                break
            now = curvature(at.fitted)
            sizes.append(float(np.linalg.norm(gradient / np.sqrt(now))))
            if self._is_sampling and sizes[-1] > _STALLED * max(sizes[-1 - _PATIENCE : -1]):
                break
            is_fresh = self._refreshed(now, is_slow=sizes[-1] > _SLOW * sizes[-2])
            if is_fresh:  # sizes under different curvatures say little about the rate
                sizes[-2] = np.inf
            # An iterative step has the current curvature, and so no use for a memory unless classes couple.
            if is_fresh or (self.name == "iterative" and not self.likelihood.coupled):
                memory = []
            direction = self._direction(gradient, now, memory)
            # A kernel of low rank does not see some coefficients, and the objective is flat along them.
            unseen = np.abs(direction.fitted).max() <= self._unseen * np.abs(direction.coefficients).max()
            moved = at.moved(direction, 1.0) if unseen else self._line_search(at, direction, slope)
            change = moved.coefficients + slope(moved.fitted) - gradient
            if moved is at or (unseen and np.linalg.norm(gradient + change) >= np.linalg.norm(gradient)):
                if is_fresh:
                    break
                self._solvers = []  # a rough step on old solvers need not descend
                continue
            step = moved.moved(at, -1.0)
            if not unseen and np.vdot(step.fitted, change) > 0:
                memory = [*memory[1 - _MEMORY :], (step, change)]
            at, gradient = moved, gradient + change
            self.steps += 1
        return at

    def _refreshed(self, curvature: np.ndarray, is_slow: bool) -> bool:
        """Build a ridge solver for each output, unless those at hand are for nearly this curvature."""
        if self._solvers:
            # Rows that are flat under both hardly affect a step.
            mass, drift = curvature + self._built_for, np.log(curvature / self._built_for)
            # Unless a part of the function has only such rows, and then steps gain little.
            iterates = self.name == "iterative" and not self._is_sampling
            is_held_back = is_slow and iterates and np.abs(drift).max() > np.log(_REACH)
            if np.average(drift**2, weights=mass) < _DRIFT**2 and not is_held_back:
                return False
        self._solvers = []
        self._built_for = curvature
        if self._is_sampling:
            try:
                self._solvers = SampledSteps(self._fast, curvature, self.amplitude**2)
                return True
            except np.linalg.LinAlgError:
                self._is_sampling = False
        self._solvers = [self._ridge_solver(1 / column) for column in curvature.T]
        return True

    def _ridge_solver(self, noise: np.ndarray) -> DirectSolver | IterativeSolver:
        if self.name == "iterative":
            return IterativeSolver(
                RidgeSystem(self._fast, noise), 1, _INNER_ITERATIONS, np.random.default_rng(0)
            )
        solver = DirectSolver(RidgeSystem(self._fast, noise), checked=False)
        return solver if solver.factor else DirectSolver(RidgeSystem(self.operator, noise), checked=False)

    def _newton_step(self, wanted: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        if isinstance(self._solvers, SampledSteps):
            return self._solvers(wanted)
        # A preconditioner would fail for the rows that have gone flat since it was built.
        reach = _REACH if self.name == "iterative" else 1.0
        curvature = curvature.clip(self._built_for / reach, self._built_for * reach)
        return np.hstack(
            [_ridge_step(*each) for each in zip(self._solvers, wanted.T, curvature.T, strict=True)]
        )

    def _direction(
        self, gradient: np.ndarray, curvature: np.ndarray, memory: list[tuple[Iterate, np.ndarray]]
    ) -> Iterate:
        """The two loops of L-BFGS in the kernel's inner product, around one Newton step."""
        wanted, shares = -gradient, []
        for step, change in reversed(memory):
            shares.append(np.vdot(step.fitted, wanted) / np.vdot(step.fitted, change))
            wanted = wanted - shares[-1] * change
        coefficients = self._newton_step(wanted, curvature)
        if self.likelihood.coupled:
            # What the classes share leaves the loss as it is, and only adds to the norm.
            coefficients -= coefficients.mean(axis=1, keepdims=True)
        fitted = self._fast.product(coefficients)
        for (step, change), earlier in zip(memory, reversed(shares), strict=True):
            amount = earlier - np.vdot(change, fitted) / np.vdot(step.fitted, change)
            coefficients = coefficients + amount * step.coefficients
            fitted = fitted + amount * step.fitted
        return Iterate(coefficients, fitted)

    def _line_search(self, at: Iterate, direction: Iterate, slope: ByRow) -> Iterate:
        """The minimum along a direction, which takes no kernel product. `at` itself if none descends."""

        def derivative(length: float) -> float:
            gradient = at.coefficients + length * direction.coefficients
            with np.errstate(over="ignore", invalid="ignore"):
                gradient = gradient + slope(at.fitted + length * direction.fitted)
                value = float(np.vdot(direction.fitted, gradient))
            return max(value, -1e200) if value < 1e200 else 1e200  # NaN too

        first, length = derivative(0.0), 1.0
        if not first < 0:
            return at
        at_one = derivative(1.0)
        if at_one > -first / 10:
            length = brentq(derivative, 0, 1, rtol=0.02, disp=False)
        elif at_one < first / 10:
            far = derivative(_LONGEST_STEP)
            length = (
                _LONGEST_STEP if far <= 0 else brentq(derivative, 1, _LONGEST_STEP, rtol=0.02, disp=False)
            )
        return at.moved(direction, length)
