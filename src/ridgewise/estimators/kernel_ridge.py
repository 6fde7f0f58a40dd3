"""Kernel ridge regression at fixed hyperparameters."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ridgewise.engines import Engine
from ridgewise.engines.operator import add_parameters, spans
from ridgewise.estimators import arguments, borrowed, lazy
from ridgewise.estimators.common import (
    Estimator,
    checked_points,
    checked_targets,
    checked_weights,
    log,
    will_retry,
)
from ridgewise.estimators.fits.base import Fit
from ridgewise.estimators.fits.exact import ExactFit
from ridgewise.estimators.fits.local import LocalFit
from ridgewise.estimators.fits.nystrom import NystromFit
from ridgewise.estimators.fits.primal import PrimalFit
from ridgewise.estimators.named_kernels import NAMES, translate
from ridgewise.kernels import Linear
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.exact import Method
from ridgewise.solvers.primal import primal_bytes
from ridgewise.solvers.problem import Problem, ridges, weighted_mean
from ridgewise.solvers.rows import MemoryRows, Rows
from ridgewise.tuning.hypergradients import ALPHA
from ridgewise.uncertainty.bounds import target_scale

# A fit, points like those that it was fitted on, and each output's scale.
_Solved = tuple[Fit, Any, np.ndarray]
_BATCH = 100_000


@dataclass(frozen=True)
class Hypergradient:
    """Half the mean squared validation error, and its derivatives, each shaped like its parameter."""

    loss: float
    alpha: Any
    kernel: Parameters


class KernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Minimise `sum(w * (y - f(x))^2) + alpha |f|^2`: a drop-in for scikit-learn's `KernelRidge`.

    Parameters
    ----------
    alpha, kernel, gamma, degree, coef0, kernel_params :
        As in scikit-learn. `kernel` also takes an object from `ridgewise.kernels`.
    solver : "auto", "direct" or "iterative". It never changes the model.
    tol, max_iter : every prediction is certified within `tol * std(y)` of exact kernel ridge
        regression, or a `ConvergenceWarning` says what was reached.
    approximation : None for the exact model, "nystrom" or "local".
    rank, landmarks : a Nyström model's size (or "auto"), and "rpcholesky", "uniform" or the points.
    n_neighbors : the training rows behind each prediction of a local model.
    center_y : subtract the weighted mean of y, and add it back to predictions.
    max_memory : bytes, or text such as "2GB", for the solver's working memory.
    n_jobs, device, random_state, verbose : threads, where to compute, the seed, and progress messages.

    Attributes
    ----------
    dual_coef_, X_fit_, intercept_ : predictions are `kernel_(X, X_fit_) @ dual_coef_ + intercept_`.
    certificate_ : for each output, a bound on every prediction's distance from the exact one.
    solver_, n_iter_ : the solver used, and its iterations.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = Estimator._parameter_constraints | {
        "alpha": [Interval(Real, 0, None, closed="left"), "array-like"],
        "kernel": [StrOptions({*NAMES, "precomputed"}), callable],
        "gamma": [Interval(Real, 0, None, closed="left"), None],
        "degree": [Interval(Real, 0, None, closed="left")],
        "coef0": [Interval(Real, None, None, closed="neither")],
        "kernel_params": [dict, None],
        "solver": [StrOptions({"auto", "direct", "iterative"})],
        "max_iter": [Interval(Integral, 1, None, closed="left"), None],
        "approximation": [StrOptions({"nystrom", "local"}), None],
        "rank": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "landmarks": [StrOptions({"rpcholesky", "uniform"}), "array-like", "sparse matrix"],
        "n_neighbors": [Interval(Integral, 1, None, closed="left")],
        "center_y": ["boolean"],
    }

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int | None = None,
        approximation: str | None = None,
        rank: int | str = "auto",
        landmarks: Any = "rpcholesky",
        n_neighbors: int = 50,
        center_y: bool = False,
        max_memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.approximation = approximation
        self.rank = rank
        self.landmarks = landmarks
        self.n_neighbors = n_neighbors
        self.center_y = center_y
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.approximation != "local"
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self._validate_params()
        self.__dict__.pop("_fit", None)
        with self._progress(), self._engine() as engine:
            fit_rows = self._fit_lazily if lazy.is_lazy(X) else self._fit_in_memory
            self._keep(*fit_rows(engine, X, y, sample_weight))
        return self

    def _fit_in_memory(self, engine: Engine, X: Any, y: Any, sample_weight: Any) -> _Solved:
        # A Nyström model keeps no training rows, so only the others need their own copy.
        X = self._points(X, reset=True, copy=self.approximation != "nystrom")
        y = checked_targets(self, y, X.shape[0])
        weights, Y = checked_weights(sample_weight, y), y.reshape(len(y), -1)
        alpha = self._state_problem(X, y.shape[1:])
        # A weight so small that alpha / weight overflows counts as zero.
        counted = weights > alpha.max() * 1e-300
        self._kept = None if counted.all() or not counted.any() else np.flatnonzero(counted)
        problem = Problem(self.kernel_, X, Y, weights, alpha)
        if self._kept is not None:
            problem = problem.take(self._kept)
        scale = target_scale(problem.Y, problem.weights)
        self._offset = weighted_mean(problem.Y, problem.weights) if self.center_y else np.zeros(len(alpha))
        problem = problem.with_targets(problem.Y - self._offset)
        return self._solve(engine, problem, self.tol * scale), X, scale

    def _fit_lazily(self, engine: Engine, X: Any, y: Any, sample_weight: Any) -> _Solved:
        data = lazy.training_data(X, y, sample_weight)
        if self.approximation != "nystrom":  # any other model consists of its rows
            return self._fit_in_memory(data.spreading(engine), *data.gather(engine)[:3])
        rows = lazy.nystrom_rows(engine, data)
        point = self._points(data.take(np.zeros(1, np.intp)).X, reset=True)
        alpha, self._kept = self._state_problem(point, rows.output_shape), None
        self._offset = rows.offset = rows.mean if self.center_y else np.zeros(len(alpha))
        log.info("Solving for %s rows", f"{rows.count:,}")
        fit = self._nystrom(rows, point, alpha, self.tol * rows.scale)
        borrowed.lend(fit, rows.reopener())
        return fit, point, rows.scale

    def _state_problem(self, X: Any, output_shape: tuple[int, ...]) -> np.ndarray:
        """Set the kernel for points like X, and return each output's alpha."""
        self._translation = translate(
            self.kernel, self.gamma, self.degree, self.coef0, self.kernel_params, X.shape[1]
        )
        self.kernel_, self._output_shape = self._translation.kernel, output_shape
        if self.kernel_ is None:
            arguments.check_gram_matrix(X, self.approximation)
        self._alpha = arguments.alpha_by_output(self.alpha, prod(output_shape))
        return self._alpha

    def _method(self) -> Method:
        return Method(self.solver, self.max_iter, self._seed())

    def _nystrom(self, rows: Rows, X: Any, alpha: np.ndarray, tolerance: np.ndarray) -> NystromFit:
        assert self.kernel_ is not None
        landmarks = arguments.landmarks_like(self.landmarks, X)
        return NystromFit.of(rows, self.kernel_, alpha, tolerance, self._method(), self.rank, landmarks)

    def _solve(self, engine: Engine, problem: Problem, tolerance: np.ndarray) -> Fit:
        X = problem.X
        log.info("Solving for %s rows", f"{len(problem):,}")
        if self.approximation == "local":
            return LocalFit.of(engine, problem, self.n_neighbors)
        if self.approximation == "nystrom":
            rows = MemoryRows(engine, X, problem.Y, problem.weights)
            fit = self._nystrom(rows, X, problem.alpha, tolerance)
            borrowed.lend(fit, borrowed.while_unchanged(problem))
            return fit
        if isinstance(problem.kernel, Linear) and self.solver != "iterative":
            # Past this many features a direct solve loses to iterating with cheap products.
            affordable = X.shape[1] <= 10_000 and engine.fits(primal_bytes(X.shape[1]))
            if X.shape[1] < X.shape[0] and (affordable or self.solver == "direct" or not problem.alpha.all()):
                return PrimalFit.of(engine, problem, tolerance)
        return ExactFit.of(engine, problem, tolerance, self._method())

    def _keep(self, fit: Fit, X: Any, scale: np.ndarray) -> None:
        """Publish a fit's attributes, and warn if its certificate misses `tol`."""
        self.solver_, self.n_iter_ = fit.solver, fit.iterations
        self.intercept_ = self._offset.reshape(self._output_shape)[()]
        self.X_fit_ = fit.landmarks if isinstance(fit, NystromFit) else X
        self.certificate_ = np.full(len(scale), np.inf)
        self.__dict__.pop("dual_coef_", None)
        if isinstance(fit, NystromFit):
            self.dual_coef_ = self._shaped(fit.coefficients)
        elif isinstance(fit, ExactFit | PrimalFit):
            coefficients = np.zeros((X.shape[0], len(scale)))
            coefficients[slice(None) if self._kept is None else self._kept] = fit.coefficients
            self.dual_coef_ = self._shaped(coefficients)
            self.certificate_ = fit.certificate + self._offset_rounding()
        self._fit = fit
        if not will_retry.get():
            self._warn_if_uncertified(scale)

    def _warn_if_uncertified(self, scale: np.ndarray) -> None:
        missed = ~np.isinf(self.certificate_) & ~(self.certificate_ <= self.tol * scale)
        if missed.any():
            stopped = self.solver_ == "iterative" and self.n_iter_ >= (self.max_iter or np.inf)
            warnings.warn(
                f"Predictions are certified only to {(self.certificate_[missed] / scale[missed]).max():.3g} "
                f"* std(y), not to tol={self.tol:g}. "
                + ("Raise max_iter." if stopped else "The problem is ill-conditioned: raise alpha or tol."),
                ConvergenceWarning,
                stacklevel=4,
            )

    def predict(self, X: Any, return_std: bool = False, *, diagonal: Any = None) -> Any:
        """Predictions, and with `return_std` the Gaussian-process posterior std of the latent function.

        The std is exact under the direct solver, and an upper bound otherwise.
        """
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "predict", X, return_std=return_std, diagonal=diagonal)
        X = self._test_points(X)
        with self._engine() as engine:
            # Each batch is copied a few times on its way into the kernel's coordinates.
            batches = [X] if X.shape[0] <= _BATCH else (X[rows] for rows in spans(X.shape[0], _BATCH))
            mean = self._shaped(
                np.vstack([self._fit.predict(engine, each) for each in batches]) + self._offset
            )
            if not return_std:
                return mean
            return mean, np.sqrt(self._in_batches(partial(self._fit.variance, engine), X, diagonal))

    def error_bound(self, X: Any, *, diagonal: Any = None) -> np.ndarray:
        """An upper bound on each prediction's distance from exact kernel ridge regression.

        It is inf where no proof exists. A precomputed kernel needs `diagonal`: k(z, z) for each row.
        """
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "error_bound", X, diagonal=diagonal)
        X = self._test_points(X)
        with self._engine() as engine:
            bound = self._in_batches(partial(self._fit.error_bound, engine), X, diagonal)
        return bound + self._offset_rounding().reshape(self._output_shape)

    def _in_batches(self, method: Callable[[Any, Any], Any], X: Any, diagonal: Any) -> np.ndarray:
        """Bounds and variances hold some dozens of numbers for each row and output while they work."""
        prior = arguments.checked_diagonal(diagonal, X.shape[0], precomputed=self.kernel_ is None)
        out = np.empty((X.shape[0], len(self._offset)))
        for rows in spans(len(out), max(500, 30_000 // out.shape[1])):
            out[rows] = method(X[rows], None if prior is None else prior[rows])
        return self._shaped(out)

    def hypergradient(self, X_val: Any, y_val: Any) -> Hypergradient:
        """The validation loss of the fully converged model, and its gradient in alpha and the kernel."""
        X = self._test_points(X_val)
        Y = checked_targets(self, y_val, X.shape[0]).reshape(X.shape[0], -1)
        if Y.shape[1] != len(self._offset):
            raise ValueError(f"y_val has {Y.shape[1]} outputs, but the model has {len(self._offset)}.")
        errors, in_alpha, in_kernel = self._offset - Y, np.empty(Y.shape[1]), {}  # type: ignore[var-annotated]

        def slope(predictions: np.ndarray, outputs: np.ndarray) -> np.ndarray:
            errors[:, outputs] += predictions
            return errors[:, outputs] / Y.size

        with self._engine() as engine:
            rows = borrowed.training_rows(self._fit, engine)
            for alpha, outputs in ridges(self._alpha):
                gradient = self._fit.hypergradient(engine, X, slope, alpha, outputs, rows)
                in_alpha[outputs] = gradient.pop(ALPHA)
                in_kernel = add_parameters(in_kernel, gradient)
        shared = np.full(np.shape(self.alpha), in_alpha.sum())[()] if np.size(self.alpha) == 1 else in_alpha
        return Hypergradient(
            float(np.mean(errors**2) / 2), shared, self._translation.in_user_terms(in_kernel)
        )

    def _points(self, X: Any, reset: bool, copy: bool = False) -> Any:
        return checked_points(self, X, reset, copy)

    def _test_points(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._points(X, reset=False)
        return X[:, self._kept] if self.kernel_ is None and self._kept is not None else X

    def _offset_rounding(self) -> np.ndarray:
        return 4 * np.finfo(np.float64).eps * np.abs(self._offset)

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return by_output.reshape(len(by_output), *self._output_shape)
