"""What the Auto regressor and classifier share: they hand their arguments to the pipeline."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from ridgewise.auto.auditing import training_rows
from ridgewise.auto.fitted import AutoFit
from ridgewise.auto.pipeline import fit_auto
from ridgewise.auto.settings import Settings
from ridgewise.auto.sources import MemorySource, RowSource
from ridgewise.checks import checked_seed
from ridgewise.distributed import is_lazy
from ridgewise.engines import Engine
from ridgewise.estimators.common import Estimator
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.kernels import Kernel
from ridgewise.models.fixed import FixedFit
from ridgewise.models.local import LocalModel
from ridgewise.models.nystrom import NystromModel
from ridgewise.tables import TableEncoder
from ridgewise.tables.batch import Batch


class AutoEstimator(Estimator):
    """The parameters and the fit of both Auto estimators."""

    fit_: AutoFit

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
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Encode, tune, solve and calibrate.

        X is an array or a pandas, polars, Arrow or Dask table. The other arguments have an entry for
        each of its rows; rows with the same entry in `groups` are held out together.
        """
        self._validate_params()
        self._forget()
        settings = Settings(
            classifies=is_classifier(self),
            kernel=self.kernel,
            cv=self.cv,
            objective=self.objective,
            tol=self.tol,
            approximation=self.approximation,
            max_time=self.max_time,
            seed=checked_seed(self.random_state),
        )
        with self._progress(), self.engine() as engine:
            source = _source(engine, _batch(X, y, sample_weight, groups), settings)
            return self._finish(*fit_auto(engine, source, settings))

    def _views(self, fit: AutoFit) -> dict[str, Any]:
        encoding = fit.encoding
        inner = self._as_kernel_ridge(fit)
        return {
            "preprocessor_": TableEncoder(random_state=fit.seed).adopt(encoding),
            "model_": inner,
            "kernel_": inner.kernel,
            "alpha_": inner.alpha,
            "approximation_": fit.approximation,
            "solver_": fit.model.solver,
            "n_iter_": fit.model.iterations,
            "certificate_": fit.certificate,
            "feature_importances_": fit.importances,
            "tuning_history_": fit.history,
            "held_out_": fit.held_out,
            "target_names_": fit.targets.names,
            "classes_": ... if fit.targets.classes is None else fit.targets.classes,
            "n_features_in_": encoding.input_width,
            "feature_names_in_": encoding.input_names if encoding.named else ...,
        }

    def _as_kernel_ridge(self, fit: AutoFit) -> KernelRidge:
        model = fit.model
        inner = self._exact_twin(fit)
        if isinstance(model, NystromModel):
            inner.set_params(approximation="nystrom", rank=len(model.points))
        elif isinstance(model, LocalModel):
            inner.set_params(approximation="local", n_neighbors=model.n_neighbors)
        fixed = FixedFit(model=model, output_shape=model.offset.shape, features=model.points.shape[1])
        return inner.adopt(fixed, self.device)

    def _exact_twin(self, fit: AutoFit) -> KernelRidge:
        """An unfitted `KernelRidge` that states the tuned problem."""
        kernel, alpha = fit.model.hyperparameters
        shared = {name: getattr(self, name) for name in ("tol", "max_memory", "n_jobs", "device")}
        return KernelRidge(float(alpha[0]), kernel=kernel, center_y=True, random_state=fit.seed, **shared)

    def _encoded(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.fit_.encoding.transform(X)

    def _exact(
        self, X: Any, y: Any, X_test: Any, sample_weight: Any, groups: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Predictions of the exact model of the tuned problem, with their error bounds."""
        test = self._encoded(X_test)
        exact = self._exact_twin(self.fit_).fit(
            *training_rows(self.fit_, _batch(X, y, sample_weight, groups))
        )
        return exact.predict(test), exact.error_bound(test)


def _batch(X: Any, y: Any, sample_weight: Any, groups: Any) -> Batch:
    """The command line passes a whole batch as X, since it has times to pass too."""
    return X if isinstance(X, Batch) else Batch(X, y, sample_weight, groups)


def _source(engine: Engine, batch: Batch, settings: Settings) -> RowSource:
    if not is_lazy(batch.X):
        return MemorySource(batch)
    from ridgewise.auto.streaming import open_source
    from ridgewise.distributed.data import LazyData

    return open_source(engine, LazyData.of(*batch[:4]), settings)
