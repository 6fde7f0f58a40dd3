"""How far any model's test predictions are from exact kernel ridge regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.base import clone
from sklearn.utils.validation import check_array

from ridgewise.checks import checked_weights
from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.solvers.nystrom import Basis


@dataclass(frozen=True)
class Audit:
    """`|prediction - exact KRR|` lies between the two errors. `exact` is the reference's own prediction."""

    error_lower: np.ndarray
    error_upper: np.ndarray
    exact: np.ndarray


@dataclass(frozen=True)
class RankCurve:
    """Three errors of the Nyström model against exact KRR, by rank. Only the last speaks of the test points.

    `gram_error` is the spectral norm of the training Gram matrix's error, relative to that matrix's.
    `fitted_error` is the root mean square over training rows, and `test_error` an upper bound for the
    worst test point; both are in the units of y.
    """

    ranks: np.ndarray
    gram_error: np.ndarray
    fitted_error: np.ndarray
    test_error: np.ndarray

    def smallest_rank(self, tolerance: float) -> int | None:
        """The smallest of `ranks` that keeps every test point within `tolerance`, if any does."""
        enough = self.ranks[self.test_error <= tolerance]
        return int(enough.min()) if len(enough) else None


def _reference(exact: KernelRidge, X: Any, y: Any, sample_weight: Any) -> KernelRidge:
    if not isinstance(exact, KernelRidge) or exact.approximation is not None:
        raise ValueError(
            "exact must be a ridgewise KernelRidge with approximation=None: it states the problem."
        )
    return clone(exact).fit(X, y, sample_weight)


def bracket(predictions: Any, exact: np.ndarray, bound: np.ndarray) -> Audit:
    predictions = check_array(predictions, ensure_2d=False, dtype=np.float64, input_name="predictions")
    if len(predictions) != len(exact) or predictions.size != exact.size:
        raise ValueError(
            f"predictions has shape {predictions.shape}, but X_test and y call for {exact.shape}."
        )
    distance = np.abs(predictions.reshape(exact.shape) - exact)
    bound = bound + np.finfo(np.float64).eps * distance
    return Audit(np.maximum(distance - bound, 0), distance + bound, exact)


def audit(
    predictions: Any,
    exact: KernelRidge,
    X: Any,
    y: Any,
    X_test: Any,
    sample_weight: Any = None,
    *,
    diagonal: Any = None,
) -> Audit:
    """Bracket the distance from `predictions`, any model's outputs at `X_test`, to exact KRR on X and y.

    The unfitted `exact` states the problem. The brackets hold wherever its solve stops, and are at
    most `2 * tol * std(y)` wide if it converges. A precomputed kernel passes `diagonal`.
    """
    reference = _reference(exact, X, y, sample_weight)
    return bracket(predictions, reference.predict(X_test), reference.error_bound(X_test, diagonal=diagonal))


def rank_curve(
    exact: KernelRidge, X: Any, y: Any, X_test: Any, ranks: Any = None, sample_weight: Any = None
) -> RankCurve:
    """Audit Nyström models of the problem `exact` at growing ranks: by default 16, 32, ... up to 4,096."""
    reference = _reference(exact, X, y, sample_weight)
    kernel, points = reference.kernel_, reference.X_fit_
    if kernel is None or not kernel.positive_semidefinite:
        raise ValueError("A rank curve needs the points, and a kernel known to be positive semidefinite.")
    size = points.shape[0]
    ranks = np.unique(np.minimum(2 ** np.arange(4, 13) if ranks is None else ranks, size))
    if ranks.dtype.kind not in "iu" or not len(ranks) or ranks[0] < 1:
        raise ValueError("ranks must list one or more positive whole numbers.")
    at_test, bound, fitted = reference.predict(X_test), reference.error_bound(X_test), reference.predict(X)
    weights, errors = checked_weights(sample_weight, size), []
    with reference.engine() as engine:
        whole = engine.operator(kernel, points)
        largest = _spectral_norm(whole)
        for rank in ranks.tolist():
            # The same landmarks that fitting at this rank would pick, so the curve speaks of that model.
            model = clone(exact).set_params(approximation="nystrom", rank=rank).fit(X, y, sample_weight)
            basis = Basis.spanning(engine, kernel, model.X_fit_)
            gram_error = _spectral_norm(whole, engine.operator(kernel, points, basis.landmarks), basis.factor)
            misfit = ((model.predict(X) - fitted) ** 2).reshape(size, -1).mean(axis=1)
            test_error = bracket(model.predict(X_test), at_test, bound).error_upper.max()
            errors.append((gram_error / largest, np.sqrt(np.average(misfit, weights=weights)), test_error))
    return RankCurve(ranks, *np.array(errors).T)


def _spectral_norm(
    K: KernelOperator, cross: KernelOperator | None = None, core: Cholesky | None = None
) -> float:
    """Of K, or of K less its Nyström approximation `cross @ inv(core) @ cross.T`."""

    def multiply(V: np.ndarray) -> np.ndarray:
        V = V.reshape(len(V), -1)
        if cross is None or core is None:
            return K.product(V)
        return K.product(V) - cross.product(core.solve(cross.transposed().product(V)))

    if K.shape[0] <= 200:
        return float(np.linalg.norm(multiply(np.eye(K.shape[0])), 2))
    start = np.random.default_rng(0).normal(size=K.shape[0])
    # The shift keeps Lanczos going where the error is zero or mere rounding.
    shift = 1e-11 * K.diagonal().sum()
    shifted = LinearOperator(K.shape, lambda v: multiply(v).ravel() + shift * v.ravel(), dtype=np.float64)
    return max(
        float(eigsh(shifted, 1, v0=start, tol=1e-2, ncv=10, return_eigenvectors=False)[0]) - shift, 0.0
    )
