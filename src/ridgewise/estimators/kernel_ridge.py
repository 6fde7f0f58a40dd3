"""Kernel ridge regression at fixed hyperparameters."""

from dataclasses import dataclass
from math import prod
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted, validate_data

from ridgewise.checks import checked_seed, checked_targets, checked_weights
from ridgewise.distributed import is_lazy
from ridgewise.engines import Engine
from ridgewise.engines.operator import add_parameters
from ridgewise.engines.sparse import canonical
from ridgewise.estimators import arguments
from ridgewise.estimators.common import Estimator
from ridgewise.estimators.named_kernels import NAMES, Translation, in_user_terms, translate
from ridgewise.kernels.base import Parameters
from ridgewise.models.fixed import FixedFit
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.solvers.exact import Method
from ridgewise.solvers.problem import ridges
from ridgewise.tuning.hypergradients import ALPHA

# A fitted value, and what to warn of.
_Outcome = tuple[FixedFit, str | None]


@dataclass(frozen=True)
class RidgeHypergradient:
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

    fit_: FixedFit
    kernel_: Any
    X_fit_: Any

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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve on X, (n, features), and y, (n,) or (n, outputs). Either may be a Dask collection."""
        self._validate_params()
        self._forget()
        with self._progress(), self.engine() as engine:
            fit_rows = self._fit_lazily if is_lazy(X) else self._fit_in_memory
            return self._finish(*fit_rows(engine, X, y, sample_weight))

    def _fit_in_memory(self, engine: Engine, X: Any, y: Any, sample_weight: Any) -> _Outcome:
        # A Nyström model keeps no training rows, so only the others need their own copy.
        X = self._points(X, reset=True, copy=self.approximation != "nystrom")
        y = checked_targets(y, X.shape[0])
        weights = checked_weights(sample_weight, len(y))
        translation, recipe = self._recipe(X, y.shape[1:])
        return self._outcome(
            solve(engine, recipe, X, y.reshape(len(y), -1), weights), translation, X, y.shape[1:]
        )

    def _fit_lazily(self, engine: Engine, X: Any, y: Any, sample_weight: Any) -> _Outcome:
        from ridgewise.distributed.data import LazyData
        from ridgewise.distributed.rows import LazyRows, solve_lazily

        data = LazyData.of(X, y, sample_weight)
        if self.approximation != "nystrom":  # any other model consists of its rows
            return self._fit_in_memory(data.spreading(engine), *data.gather(engine)[:3])
        rows = LazyRows(engine, data)
        point = self._points(data.take(np.zeros(1, np.intp)).X, reset=True)
        translation, recipe = self._recipe(point, rows.output_shape)
        return self._outcome(solve_lazily(rows, recipe), translation, point, rows.output_shape)

    def _recipe(self, X: Any, output_shape: tuple[int, ...]) -> tuple[Translation, Recipe]:
        """The parameters, checked against points like X."""
        translation = translate(
            self.kernel, self.gamma, self.degree, self.coef0, self.kernel_params, X.shape[1]
        )
        if translation.kernel is None:
            arguments.check_gram_matrix(X, self.approximation)
        return translation, Recipe(
            kernel=translation.kernel,
            alpha=arguments.alpha_by_output(self.alpha, prod(output_shape)),
            approximation=self.approximation,
            rank=self.rank,
            landmarks=arguments.landmarks_like(self.landmarks, X)
            if self.approximation == "nystrom"
            else None,
            n_neighbors=self.n_neighbors,
            center_y=self.center_y,
            tol=self.tol,
            method=Method(self.solver, self.max_iter, checked_seed(self.random_state)),
        )

    def _outcome(
        self, solved: Solved, translation: Translation, X: Any, output_shape: tuple[int, ...]
    ) -> _Outcome:
        kept = None if self.approximation == "nystrom" else solved.kept
        fit = FixedFit(
            model=solved.model,
            output_shape=output_shape,
            features=X.shape[1],
            feature_names=getattr(self, "feature_names_in_", None),
            all_points=None if kept is None else X,
            kept=kept,
            renamed=translation.renamed,
        )
        return fit, solved.warning

    def _views(self, fit: FixedFit) -> dict[str, Any]:
        model = fit.model
        coefficients = getattr(model, "coefficients", None)
        if coefficients is not None and fit.kept is not None:
            coefficients = np.zeros((fit.all_points.shape[0], len(model.offset)))
            coefficients[fit.kept] = model.coefficients  # type: ignore[attr-defined]
        return {
            "kernel_": model.hyperparameters[0],
            "X_fit_": model.points if fit.kept is None else fit.all_points,
            "dual_coef_": ... if coefficients is None else coefficients.reshape(-1, *fit.output_shape),
            "intercept_": model.offset.reshape(fit.output_shape)[()],
            "certificate_": model.certificate,
            "solver_": model.solver,
            "n_iter_": model.iterations,
            "n_features_in_": fit.features,
            "feature_names_in_": ... if fit.feature_names is None else fit.feature_names,
        }

    def predict(self, X: Any, return_std: bool = False, *, diagonal: Any = None) -> Any:
        """Predictions, and with `return_std` the Gaussian-process posterior std of the latent function.

        The std is exact under the direct solver, and an upper bound otherwise.
        """
        if is_lazy(X):
            return self._lazily("predict", X, return_std=return_std, diagonal=diagonal)
        X = self._test_points(X)
        with self.engine() as engine:
            mean = self._shaped(self.fit_.model.predict(engine, X))
            if not return_std:
                return mean
            return mean, self._shaped(np.sqrt(self.fit_.model.variance(engine, X, self._prior(X, diagonal))))

    def error_bound(self, X: Any, *, diagonal: Any = None) -> np.ndarray:
        """An upper bound on each prediction's distance from exact kernel ridge regression.

        It is inf where no proof exists. A precomputed kernel needs `diagonal`: k(z, z) for each row.
        """
        if is_lazy(X):
            return self._lazily("error_bound", X, diagonal=diagonal)
        X = self._test_points(X)
        with self.engine() as engine:
            return self._shaped(self.fit_.model.error_bound(engine, X, self._prior(X, diagonal)))

    def hypergradient(self, X_val: Any, y_val: Any) -> RidgeHypergradient:
        """The validation loss of the fully converged model, and its gradient in alpha and the kernel."""
        X = self._test_points(X_val)
        Y = checked_targets(y_val, X.shape[0]).reshape(X.shape[0], -1)
        model = self.fit_.model
        if Y.shape[1] != len(model.offset):
            raise ValueError(f"y_val has {Y.shape[1]} outputs, but the model has {len(model.offset)}.")
        errors = model.offset - Y
        in_alpha = np.empty(Y.shape[1])
        in_kernel: Parameters = {}

        def slope(predictions: np.ndarray, outputs: np.ndarray) -> np.ndarray:
            errors[:, outputs] += predictions
            return errors[:, outputs] / Y.size

        with self.engine() as engine:
            for alpha, outputs in ridges(model.hyperparameters[1]):
                gradient = model.hypergradient(engine, X, slope, alpha, outputs)
                in_alpha[outputs] = gradient.pop(ALPHA)
                in_kernel = add_parameters(in_kernel, gradient)
        shared = np.full(np.shape(self.alpha), in_alpha.sum())[()] if np.size(self.alpha) == 1 else in_alpha
        return RidgeHypergradient(
            float(np.mean(errors**2) / 2), shared, in_user_terms(in_kernel, self.fit_.renamed)
        )

    def _points(self, X: Any, reset: bool, copy: bool = False) -> Any:
        """X as a C-ordered float64 array or a CSR array."""
        return canonical(
            validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float64, order="C", copy=copy)
        )

    def _test_points(self, X: Any) -> Any:
        check_is_fitted(self)
        X = self._points(X, reset=False)
        return X[:, self.fit_.kept] if self.kernel_ is None and self.fit_.kept is not None else X

    def _prior(self, X: Any, diagonal: Any) -> np.ndarray | None:
        return arguments.checked_diagonal(diagonal, X.shape[0], precomputed=self.kernel_ is None)

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return by_output.reshape(len(by_output), *self.fit_.output_shape)
