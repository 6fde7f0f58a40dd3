"""Finding a stationary point of the inner objective, and vouching for one."""

import numpy as np
from scipy import optimize

from ridgewise.engines import Engine
from ridgewise.torch.evaluation import Evaluation, Objective
from ridgewise.torch.hessian import Hessian, HypergradientError

_NEWTON_STEPS, _HALVINGS = 50, 20


class Stationary:
    """A point that is within `tol` of a stationary one; `step` is the Newton step that is left.

    The step is measured, not the gradient, since a gradient's size depends on the objective's units.
    """

    def __init__(self, inner: Evaluation, start: np.ndarray, tol: float, max_iter: int) -> None:
        if not (inner.value.isfinite() and np.isfinite(inner.gradient).all()):
            raise HypergradientError(
                "The inner solution is not stationary: inner or its gradient is not finite."
            )
        self.inner, self.hessian = inner, Hessian(inner, tol, max_iter)
        self.step = -self.hessian.approximate(inner.gradient, tol)[0]
        # A solution at zero has no size of its own, so the way to it stands in.
        size = np.maximum(np.linalg.norm(inner.point), np.linalg.norm(inner.point - start).clip(max=1))
        if not (distance := np.linalg.norm(self.step)) <= tol * size:
            raise HypergradientError(
                f"The inner solution is not stationary: a Newton step would move it by {distance:.1e}, more "
                f"than tol={tol:g} times its size of {size:.1e}. Check that inner has a minimum, start "
                "closer to it, or pass a solver that converges."
            )


def _minimise(inner: Objective, start: np.ndarray, max_iter: int) -> np.ndarray:
    def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        at = Evaluation(inner, point)
        return (at.value.item(), at.gradient) if at.value.isfinite() else (np.inf, np.zeros(len(point)))

    options = {"maxiter": max_iter, "maxfun": 2 * max_iter, "ftol": 0.0, "gtol": 0.0}
    with Engine():  # holds SciPy's BLAS to one thread, since its idle ones spin and starve PyTorch's
        return optimize.minimize(value_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x


def _newton(at: Evaluation, tol: float, max_iter: int) -> Evaluation:
    """Drive the gradient down to its rounding. Values alone give a minimum to half of the digits."""
    for _ in range(_NEWTON_STEPS):
        slope = np.linalg.norm(at.gradient)
        if not 0 < slope < np.inf:
            break
        step = -Hessian(at, tol, max_iter).approximate(at.gradient, 1e-4)[0]
        last = np.linalg.norm(step) <= at.objective.w.eps**0.75 * np.linalg.norm(at.point)
        trials = (Evaluation(at.objective, at.point + step / 2**k) for k in range(1 if last else _HALVINGS))
        better = next(
            (each for each in trials if each.value.isfinite() and np.linalg.norm(each.gradient) < slope), at
        )
        if last or better is at:
            return better
        at = better
    return at


def find_stationary(inner: Objective, tol: float, max_iter: int) -> Stationary:
    """The minimum that descent reaches, or else the saddle point that Newton's method does."""
    start = inner.w.vector

    def polished(point: np.ndarray) -> Stationary:
        return Stationary(_newton(Evaluation(inner, point), tol, max_iter), start, tol, max_iter)

    with np.errstate(over="ignore", invalid="ignore"):  # descent runs away where there is no minimum
        try:
            return polished(_minimise(inner, start, max_iter))
        except HypergradientError as no_minimum:
            try:
                return polished(start)
            except HypergradientError:
                raise no_minimum from None
