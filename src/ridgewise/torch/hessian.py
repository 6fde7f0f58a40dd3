"""Solves with the inner Hessian, which may be indefinite, and which must be invertible."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, minres

from ridgewise.torch.evaluation import Evaluation

# Up to this many unknowns, forming the Hessian takes no more products than iterating would.
_DENSE = 100
# Eigenvalues below this many eps, relative to the largest, cannot be told from zero.
_NOISE = 16


class HypergradientError(RuntimeError):
    """The implicit gradient does not exist at this point, or could not be computed accurately."""


def singular(evidence: str) -> HypergradientError:
    return HypergradientError(
        f"The Hessian of inner in w is singular to working precision ({evidence}), so its solution is no "
        "smooth function of hyper. Add a penalty on w, leave out redundant parts of w, or use float64."
    )


class Hessian:
    """`tol` is the largest relative residual that counts as converged."""

    def __init__(self, inner: Evaluation, tol: float, max_iter: int) -> None:
        self.inner, self.tol, self.max_iter = inner, tol, max_iter
        self.size, self.eps = len(inner.point), inner.objective.w.eps
        self._inverse = self._invert() if self.size <= _DENSE else None

    def _multiply(self, vector: np.ndarray) -> np.ndarray:
        image = self.inner.hessian_times(vector.ravel())
        if not np.isfinite(image).all():
            raise HypergradientError("The Hessian of inner is NaN or infinite: inner must be smooth in w.")
        return image

    def _invert(self) -> np.ndarray:
        matrix = np.array([self._multiply(unit) for unit in np.eye(self.size)])
        # Balanced, so that the units of w do not pass for a singularity.
        largest = np.abs(matrix).max(axis=0)
        diagonal = np.abs(matrix.diagonal())
        spread = np.sqrt(np.where(diagonal > np.sqrt(self.eps) * largest, diagonal, largest))
        if not spread.all():
            raise singular("it is zero in some entry of w")
        values, vectors = np.linalg.eigh(matrix / spread / spread[:, None])
        if (ratio := np.abs(values).min() / np.abs(values).max()) <= _NOISE * self.eps:
            raise singular(f"its smallest eigenvalue is {ratio:.1e} of its largest")
        vectors /= spread[:, None]
        return vectors / values @ vectors.T

    def approximate(self, vector: np.ndarray, goal: float) -> tuple[np.ndarray, float]:
        """A solution that aims at the relative residual `goal`, and the one that it reaches."""
        if self._inverse is not None:
            return self._inverse @ vector, 0.0
        size = np.linalg.norm(vector)
        solution, residual, left, steps = np.zeros(self.size), vector, size, []  # type: ignore[var-annotated]
        # MINRES stops on estimates, some of them absolute. So it gets a problem of unit scale, and is
        # restarted from the true residual for as long as that falls.
        while left > goal * size and len(steps) < self.max_iter:
            gain = np.linalg.norm(self._multiply(residual / left)) or 1.0
            operator = LinearOperator(
                (self.size,) * 2, lambda v, by=gain: self._multiply(v) / by, dtype=float
            )
            step, _ = minres(
                operator,
                residual / left,
                rtol=max(goal * size / left / 100, self.eps),
                maxiter=self.max_iter - len(steps),
                callback=lambda _: steps.append(None),
            )
            trial = solution + step * (left / gain)
            remaining = vector - self._multiply(trial)
            if not np.linalg.norm(remaining) < 0.9 * left:
                break
            solution, residual, left = trial, remaining, np.linalg.norm(remaining)
        return solution, float(left / size) if size else 0.0

    def solve(self, vector: np.ndarray, purpose: str) -> np.ndarray:
        solution, reached = self.approximate(vector, min(self.tol, self.eps**0.75))
        if reached > self.tol:
            raise HypergradientError(
                f"The {purpose} did not converge: its relative residual is {reached:.1e}, above "
                f"tol={self.tol:g}. The Hessian of inner is singular or ill-conditioned. Add a penalty on w, "
                f"use float64, or raise max_iter from {self.max_iter}."
            )
        return solution

    def check_invertible(self) -> None:
        """A singular system can still have solutions for the vectors at hand, but not for a random one."""
        if self._inverse is None:
            probe = np.random.default_rng(0).normal(size=self.size)
            solution = self.solve(probe, "trial solve with the Hessian")
            condition = np.linalg.norm(solution) * np.linalg.norm(self._multiply(probe)) / self.size
            if condition * _NOISE * self.eps > 1:
                raise singular(f"its condition number exceeds {condition:.1e}")
