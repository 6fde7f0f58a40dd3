"""Regression that tunes itself."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils._param_validation import StrOptions

from ridgewise.auto.answers import Answers
from ridgewise.auto.ranges import check_range
from ridgewise.distributed import is_lazy
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator
from ridgewise.kernels import Kernel


class AutoKernelRidge(MultiOutputMixin, RegressorMixin, AutoEstimator):
    """Kernel ridge regression that encodes a table, tunes its kernel and ridge, and solves on all rows.

    Parameters
    ----------
    kernel : a kernel of the encoded columns to start from; its form stays. By default the form is searched.
    cv : a scikit-learn splitter, a number of folds, or (training, validation) index pairs.
    objective : "holdout", "kfold", "loo" or "marginal_likelihood"; "auto" picks by the row count.
    tol : every prediction of an exact model is certified within `tol * std(y)` of exact KRR.
    approximation : "auto" is exact while affordable; None is always exact; or "nystrom" or "local".
    max_time : seconds after which tuning stops with its best model so far. The final solve follows.
    max_memory, n_jobs, device, random_state, verbose : as for `KernelRidge`.

    Attributes
    ----------
    preprocessor_, kernel_, alpha_ : the model is KRR with these, on centred targets; `model_` holds it.
    approximation_ : None, "nystrom", "local", or "subset" for an exact model of some of the rows.
    solver_, n_iter_, certificate_ : as for `KernelRidge`.
    feature_importances_ : each input column's share of the model's sensitivity.
    tuning_history_ : one dict per evaluation: its stage, rows, loss, alpha, and whether it was kept.
    held_out_ : predictions and errors on rows that were set aside, or None for a tiny table.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = AutoEstimator._parameter_constraints | {
        "target_range": [StrOptions({"auto"}), "array-like", None]
    }

    def __init__(
        self,
        *,
        effort: str = "medium",
        kernel: Kernel | None = None,
        target_range: Any = "auto",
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
        self.effort = effort
        self.kernel = kernel
        self.target_range = target_range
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

    def _own_settings(self) -> dict[str, Any]:
        check_range(self.target_range)
        return {"target_range": self.target_range}

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions, and with `return_std` the Gaussian-process posterior std of the latent function."""
        if is_lazy(X):
            return self._lazily("predict", X, return_std=return_std)
        if not return_std:
            return self._shaped(self._answer(X, Answers.predictions))
        return tuple(map(self._shaped, self._answer(X, Answers.moments)))

    def error_bound(self, X: Any) -> np.ndarray:
        """An upper bound on each prediction's distance from exact KRR; inf for an approximation."""
        if is_lazy(X):
            return self._lazily("error_bound", X)
        return self._shaped(self._answer(X, Answers.error_bounds))

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Where a new observation falls with probability `level`: (n, 2), or (n, outputs, 2).

        It is infinite if too few rows were set aside to vouch for that level.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if is_lazy(X):
            return self._lazily("predict_interval", X, level=level)
        ends = self._answer(X, lambda answers: answers.interval(level))
        return np.stack([self._shaped(end) for end in ends], axis=-1)

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from this model's predictions to exact KRR on its training rows X, y."""
        exact, bound = self._exact(X, y, X_test, sample_weight, groups)
        return bracket(self.predict(X_test), self._shaped(exact), self._shaped(bound))

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return self.fit_.targets.shaped(by_output)
