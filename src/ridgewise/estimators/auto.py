"""What the Auto regressor and classifier share: encode, tune, choose a model, and solve on all rows."""

import time
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from sklearn.base import clone
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ridgewise.estimators import lazy
from ridgewise.estimators.auto_choice import Approximations, Choice, choose_exact, remembering
from ridgewise.estimators.auto_rows import MergedRows, Splits, runs_forward, user_splits
from ridgewise.estimators.common import Estimator, checked_weights, log, will_retry
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.kernels import Gaussian, Kernel
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tables import TableEncoder
from ridgewise.tuning.importances import importances
from ridgewise.tuning.losses import Loss
from ridgewise.tuning.objectives import Task
from ridgewise.tuning.refiner import Refiner
from ridgewise.tuning.search import Search
from ridgewise.tuning.splits import Plan
from ridgewise.uncertainty.bounds import target_scale, varies

# A search repeats its work, so from this many rows on even its small jobs are worth compiling.
_COMPILED_ROWS, _EVALUATIONS = 400, 100


@dataclass(frozen=True)
class Outcome:
    """What a subclass calibrates from. The task's targets are `(rows.Y - centre) / scale`."""

    rows: MergedRows
    task: Task
    plan: Plan
    choice: Choice
    centre: np.ndarray
    scale: np.ndarray

    def in_units(self, predictions: np.ndarray) -> np.ndarray:
        return predictions * self.scale + self.centre


class AutoEstimator(Estimator):
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = Estimator._parameter_constraints | {
        "kernel": [Kernel, None],
        "cv": ["cv_object"],
        "objective": [StrOptions({"auto", "holdout", "kfold", "loo", "marginal_likelihood"})],
        "approximation": [StrOptions({"auto", "nystrom", "local"}), None],
        "max_time": [Interval(Real, 0, None, closed="neither"), None],
    }

    def __init__(
        self,
        *,
        kernel: Kernel | None = None,
        cv: Any = None,
        objective: str = "auto",
        tol: float = 1e-3,
        approximation: str | None = "auto",
        max_time: float | None = None,
        max_memory: float | str | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.cv = cv
        self.objective = objective
        self.tol = tol
        self.approximation = approximation
        self.max_time = max_time
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        self._validate_params()
        if lazy.is_lazy(X):
            return lazy.fit_auto(self, X, y, sample_weight, groups)
        self._fit(X, y, sample_weight, groups)
        return self

    def _targets(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        """Check y, and return what a splitter stratifies by and the (rows, outputs) to regress on."""
        raise NotImplementedError

    def _loss(self, centre: np.ndarray) -> Loss:
        raise NotImplementedError

    def _calibrate(self, outcome: Outcome) -> None:
        """Set `held_out_`, and whatever else turns the model's outputs into honest uncertainty."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Outcome:
        try:
            outcome = self._tune_and_solve(X, y, sample_weight, groups)
            with outcome.task.engine:
                self._calibrate(outcome)
        except BaseException:  # parts of an earlier fit must not be mixed with parts of this one
            self.__dict__.pop("model_", None)
            raise
        return outcome

    def _splits(self, X: Any, labels: np.ndarray, groups: Any, seed: int) -> tuple[Splits | None, str]:
        """The splits that the user asks for, and the objective to use."""
        if type(self.cv).__name__ == "LeaveOneOut" and groups is None:
            return None, "loo"
        splits = user_splits(self.cv, X, labels, groups, seed)
        if splits is not None and self.objective in ("loo", "marginal_likelihood"):
            raise ValueError(
                f"objective={self.objective!r} treats all rows alike, so it cannot follow cv or groups."
            )
        return splits, self.objective

    def _tune_and_solve(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> Outcome:
        deadline, seed = time.monotonic() + (self.max_time or np.inf), self._seed()
        labels, Y = self._targets(y)
        weights = checked_weights(sample_weight, Y)
        if self.kernel is not None and not self.kernel.positive_semidefinite:
            raise ValueError("Tuning needs a positive semidefinite kernel; KernelRidge takes any other.")
        splits, objective = self._splits(X, labels, groups, seed)
        rng, regression = np.random.default_rng(seed), self.__sklearn_tags__().estimator_type == "regressor"
        with self._progress(), self._engine(_EVALUATIONS if len(Y) >= _COMPILED_ROWS else 1) as engine:
            log.info("Encoding the table")
            encoder, self._ordered = TableEncoder(random_state=seed), runs_forward(splits)
            rows = MergedRows.of(encoder.fit_transform(X, Y, weights, groups, self._ordered), Y, weights)
            self._adopt(encoder, y)
            self._grouped = groups is not None
            share = rows.weights / rows.usual_weight
            centre = weighted_mean(rows.Y, share)
            spread = target_scale(rows.Y, rows.weights)
            scale = np.where(spread > 0, spread, 1.0) if regression else np.ones(len(spread))
            task = Task(
                engine,
                rows.X,
                (rows.Y - centre) / scale * varies(rows.Y),
                share,
                self._loss(centre),
                regression,
                rows.copies if rows.recur else None,
            )
            plan, refine = rows.plan(splits, rng), Refiner(len(rows.Y), deadline)
            choice = self._choose(Search(task, plan, refine, objective, self.tol))
            self.tuning_history_, self.approximation_ = refine.history, choice.approximation
            model = self._solve(rows, choice, spread, (weights[weights > 0] == 1).all(), rng)
            self._publish(model)
            self.feature_importances_ = importances(
                task, choice.kernel, choice.alpha, encoder.sources_, self.n_features_in_
            )
        # What follows is done once, so it is compiled only if it is large.
        return Outcome(rows, replace(task, engine=self._engine()), plan, choice, centre, scale)

    def _adopt(self, encoder: TableEncoder, y: Any) -> None:
        self.preprocessor_, self.n_features_in_ = encoder, encoder.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(encoder, "feature_names_in_"):
            self.feature_names_in_ = encoder.feature_names_in_
        named = nw.from_native(y, allow_series=True, pass_through=True)
        names = (
            named.columns
            if isinstance(named, nw.DataFrame)
            else [named.name if isinstance(named, nw.Series) else ""]
        )
        self.target_names_ = list(names) if all(isinstance(name, str) and name for name in names) else None

    def _publish(self, model: KernelRidge) -> None:
        self.kernel_, self.alpha_ = model.kernel, model.alpha
        self.solver_, self.n_iter_ = model.solver_, model.n_iter_
        self.certificate_ = model.certificate_ + (0 if self.approximation_ is None else np.inf)
        self.model_ = model

    def _kernel_ridge(self, alpha: float, **options: Any) -> KernelRidge:
        shared: dict[str, Any] = {
            name: getattr(self, name) for name in ("tol", "max_memory", "n_jobs", "device")
        }
        return KernelRidge(alpha, random_state=self._seed(), **shared | options)

    def _exact_rows(self) -> int:
        engine = self._engine()
        # An iterative solve needs a few kilobytes per row to precondition well.
        return int(min(engine.exact_rows, max(engine.max_memory / 4000, 5000)))

    def _choose(self, search: Search) -> Choice:
        task, wanted = search.task, self.approximation
        if not task.Y.any() or len(task.Y) < 2:
            return Choice(self.kernel or Gaussian(), 1.0)
        if wanted is None or (wanted == "auto" and len(task.Y) <= self._exact_rows()):
            return choose_exact(search, self.kernel)
        return Approximations(search, self._kernel_ridge, self._exact_rows()).choose(self.kernel, wanted)

    def _solve(
        self,
        rows: MergedRows,
        choice: Choice,
        spread: np.ndarray,
        unweighted: bool,
        rng: np.random.Generator,
    ) -> KernelRidge:
        if unweighted and self.kernel is None and choice.approximation is None and rows.recur:
            choice = remembering(self._engine(), choice, rows.X)
        kept: Any = slice(None)
        if choice.approximation == "subset":
            kept = rng.permutation(len(rows.Y))[: self._exact_rows()]
        elif not varies(rows.Y).any():  # a few rows give the same constant as all of them
            kept = slice(100)
        X, Y, weights = rows.X[kept], rows.Y[kept], rows.weights[kept]
        options = {"kernel": choice.kernel, "center_y": True} | choice.options
        model, token = self._kernel_ridge(choice.alpha * rows.usual_weight, **options), will_retry.set(True)
        try:
            model.fit(X, Y, weights)
        finally:
            will_retry.reset(token)
        # A somewhat larger ridge costs little, and shrinks the solve's rounding. A far larger one
        # would undo the tuning, and none helps with the rounding of a large mean.
        excess = np.nan_to_num((model.certificate_ - model._offset_rounding()) / (spread + 1e-300), posinf=0)
        if 1 < (shortfall := excess.max() / self.tol) < 20:
            return model.set_params(alpha=model.alpha * 1.5 * float(shortfall)).fit(X, Y, weights)
        model._warn_if_uncertified(spread)
        return model

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.preprocessor_.transform(X)

    def _model(self) -> KernelRidge:
        """The fitted model, under the run-time options as they are now."""
        check_is_fitted(self)
        self.model_.n_jobs, self.model_.max_memory, self.model_.device = (
            self.n_jobs,
            self.max_memory,
            self.device,
        )
        return self.model_

    def _exact(
        self, X: Any, Y: np.ndarray, X_test: Any, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predictions of the exact model of the tuned problem, with their error bounds."""
        test, weights = self._encoded(X_test), checked_weights(sample_weight, Y)
        # Categories with many levels were encoded without each row's own target. On the same rows,
        # fitting the encoder again repeats that; other rows are simply transformed.
        encoder = clone(self.preprocessor_)
        encoded = encoder.fit_transform(X, Y, weights, groups, self._ordered)
        if not np.array_equal(encoder.transform(X_test), test):
            encoded = self._encoded(X)
        elif self._grouped and groups is None and not np.array_equal(encoded, self._encoded(X)):
            raise ValueError("The model's categories were encoded by group: pass the same groups to audit.")
        exact = self._kernel_ridge(self.alpha_, kernel=self.kernel_, center_y=True).fit(encoded, Y, weights)
        return exact.predict(test), exact.error_bound(test)

    def _bound(self, encoded: np.ndarray) -> np.ndarray:
        return self._model().error_bound(encoded) + (0 if self.approximation_ is None else np.inf)
