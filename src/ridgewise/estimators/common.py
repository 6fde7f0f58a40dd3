"""What all estimators share: their run-time options, saving, and checks of targets and weights."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from numbers import Integral, Real
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, validate_parameter_constraints
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    check_random_state,
    validate_data,
)

from ridgewise.engines import Engine
from ridgewise.engines.devices import MissingDeviceError, engine_for, is_host
from ridgewise.engines.sparse import canonical
from ridgewise.kernels import Kernel

log = logging.getLogger("ridgewise")
# Set by a caller that checks the certificate itself. Unlike a warnings filter, it is safe across threads.
will_retry = ContextVar("will_retry", default=False)


class Estimator(BaseEstimator):
    kernel: Any
    max_memory: float | str | None
    n_jobs: int | None
    device: str | None
    random_state: Any
    verbose: bool

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_memory": [Interval(Real, 0, None, closed="neither"), str, None],
        "n_jobs": [Integral, None],
        "device": [str, None],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    @classmethod
    @cache
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def _validate_params(self) -> None:
        # On a hundred rows, checking the parameters left at their defaults would take a fifth of the fit.
        defaults = type(self).__init__.__kwdefaults__ or {}
        changed = {
            name: value
            for name, value in self.get_params(deep=False).items()
            if value is not defaults.get(name, ...)
        }
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)

    def set_params(self, **params: Any) -> Self:
        # Kernels are immutable, so `kernel__name` replaces the kernel where scikit-learn would edit it.
        kernel = params.get("kernel", self.kernel)
        if isinstance(kernel, Kernel):
            nested = [name for name in params if name.startswith("kernel__")]
            if nested:
                params["kernel"] = kernel.with_params(
                    **{name.removeprefix("kernel__"): params.pop(name) for name in nested}
                )
        return super().set_params(**params)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to one file, which `ridgewise.load` reads."""
        from ridgewise.estimators.model_file import save

        check_is_fitted(self)
        save(self, path)

    def _engine(self, repeats: int = 1) -> Engine:
        """A fitted model predicts on the CPU where the device that it last used is missing."""
        resources, used = (self.n_jobs, self.max_memory, repeats), vars(self).get("_used_device")
        try:
            engine = engine_for(self.device, *resources)
        except MissingDeviceError as missing:
            if self.device != used:
                raise
            try:
                check_is_fitted(self)
            except NotFittedError:
                raise missing from None
            log.info("This machine has no %s device, so the CPU is used", self.device)
            return Engine(*resources)
        if not is_host(self.device):
            self._used_device = self.device
        return engine

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31))

    @contextmanager
    def _progress(self) -> Iterator[None]:
        """With `verbose`, show the package's log on standard error."""
        if not self.verbose:
            yield
            return
        handler, level = logging.StreamHandler(), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            yield
        finally:
            log.removeHandler(handler)
            log.setLevel(level)


def checked_points(estimator: BaseEstimator, X: Any, reset: bool, copy: bool) -> Any:
    """X as a C-ordered float64 array or a CSR array. A plain, finite array skips the slow general check."""
    plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype == np.float64
    if plain and not hasattr(estimator, "feature_names_in_") and np.isfinite(X).all():
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if estimator.n_features_in_ == X.shape[1]:
            return np.array(X, order="C", copy=copy or None)
    X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C", copy=copy)
    return canonical(X)


def checked_targets(estimator: BaseEstimator, y: Any, rows: int | None = None) -> np.ndarray:
    """Finite float64 targets, (n,) or (n, outputs), in an array of their own."""
    require_targets(estimator, y)
    if np.asarray(y).dtype.kind in "mM":
        raise ValueError("y holds times or durations: convert it to numbers, such as seconds.")
    try:
        plain = type(y) is np.ndarray and y.dtype.kind in "fiu" and y.ndim in (1, 2) and y.size
        y = np.array(
            y if plain else check_array(y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False),
            np.float64,
        )
    except ValueError as error:
        if "could not convert" not in str(error):
            raise
        raise ValueError(
            f"y must be numeric ({error}). For classes, use AutoKernelRidgeClassifier."
        ) from None
    bad = np.flatnonzero(~np.isfinite(y).reshape(len(y), -1).all(axis=1))
    if len(bad):
        raise ValueError(
            f"Input y contains NaN or infinity in {len(bad)} of its rows, first at position {bad[0]}. "
            "Leave those rows out, or correct their targets."
        )
    if np.abs(y).max() > 1e290:
        raise ValueError("y has values beyond 1e290, whose sums would overflow: rescale it.")
    if rows is not None and len(y) != rows:
        raise ValueError(f"Found inconsistent numbers of samples: X has {rows} rows, but y has {len(y)}.")
    return y


def require_targets(estimator: BaseEstimator, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def checked_weights(sample_weight: Any, y: np.ndarray) -> np.ndarray:
    if sample_weight is None:
        return np.ones(len(y))
    if np.isscalar(sample_weight) or getattr(sample_weight, "ndim", 1) == 0:
        sample_weight = np.full(len(y), sample_weight)
    weights = _check_sample_weight(sample_weight, y, dtype=np.float64, copy=True)
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in sample_weight, first at position {np.argmax(weights < 0)}. "
            "Weights say how much each row counts, so they must be zero or more."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero in every row: at least one weight must be positive.")
    return weights
