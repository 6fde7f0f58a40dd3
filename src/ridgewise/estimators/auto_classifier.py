"""Classification that tunes itself."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils._param_validation import StrOptions

from ridgewise.auto.answers import Answers
from ridgewise.distributed import is_lazy
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator
from ridgewise.kernels import Kernel
from ridgewise.tuning.losses import softmax


class AutoKernelRidgeClassifier(ClassifierMixin, AutoEstimator):
    """The twin of `AutoKernelRidge` for classes, with the same parameters and attributes, and `classes_`.

    Its members have logistic or softmax links, and are averaged as logits. `predict` is the most probable
    class, and `tol` bounds the logits.

    Parameters
    ----------
    class_weight : None, "balanced", or a dict from class to weight. It multiplies the rows' weights in
        tuning, fitting and `held_out_`, so the probabilities are those of the reweighted classes.
    """

    classes_: np.ndarray

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = AutoEstimator._parameter_constraints | {
        "class_weight": [StrOptions({"balanced"}), dict, None]
    }

    def __init__(
        self,
        *,
        effort: str = "medium",
        kernel: Kernel | None = None,
        class_weight: dict[Any, float] | str | None = None,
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
        self.class_weight = class_weight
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """As `AutoKernelRidge.fit`, for y of (n,) labels."""
        self._validate_params()
        return self._fit(X, y, sample_weight, groups, class_weight=self.class_weight)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        if is_lazy(X):
            return self._lazily("predict", X)
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """(n, classes), in the order of `classes_`."""
        if is_lazy(X):
            return self._lazily("predict_proba", X)
        return softmax(self._answer(X, Answers.predictions))

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits by class, or for two classes the log odds of the second."""
        if is_lazy(X):
            return self._lazily("decision_function", X)
        return _decision(self._answer(X, Answers.predictions))

    def error_bound(self, X: Any) -> np.ndarray:
        """A bound on how far `decision_function` is from that of exact KRR; inf for an approximation."""
        if is_lazy(X):
            return self._lazily("error_bound", X)
        return _decision_bound(self._answer(X, Answers.error_bounds))

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from `decision_function` to that of exact KRR on the training rows X, y."""
        exact, bound = self._exact(X, y, X_test, sample_weight, groups)
        return bracket(self.decision_function(X_test), _decision(exact), _decision_bound(bound))


def _decision_bound(bound: np.ndarray) -> np.ndarray:
    return bound.sum(axis=1) if bound.shape[1] == 2 else bound


def _decision(logits: np.ndarray) -> np.ndarray:
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits
