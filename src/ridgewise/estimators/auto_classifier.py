"""Classification that tunes itself."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from ridgewise.distributed import is_lazy
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator
from ridgewise.tuning.losses import softmax
from ridgewise.uncertainty.probabilities import Link


class AutoKernelRidgeClassifier(ClassifierMixin, AutoEstimator):
    """The twin of `AutoKernelRidge` for classes, with the same parameters and attributes, and `classes_`.

    It regresses on each class's indicator, is tuned on cross-entropy, and calibrates its
    probabilities on rows that it set aside. `predict` is the most probable class.
    """

    classes_: np.ndarray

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
        return softmax(self._logits(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits by class, or for two classes the log odds of the second."""
        if is_lazy(X):
            return self._lazily("decision_function", X)
        return _decision(self._logits(X))

    def error_bound(self, X: Any) -> np.ndarray:
        """A bound on how far `decision_function` is from that of exact KRR; inf for an approximation."""
        if is_lazy(X):
            return self._lazily("error_bound", X)
        encoded = self._encoded(X)
        with self.engine() as engine:
            return self._decision_bound(self.fit_.error_bound(engine, encoded))

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from `decision_function` to that of exact KRR on the training rows X, y."""
        exact, bound = self._exact(X, y, X_test, sample_weight, groups)
        decisions = _decision(self._link.logits(exact))
        return bracket(self.decision_function(X_test), decisions, self._decision_bound(bound))

    @property
    def _link(self) -> Link:
        assert self.fit_.calibration.link is not None
        return self.fit_.calibration.link

    def _logits(self, X: Any) -> np.ndarray:
        encoded = self._encoded(X)
        with self.engine() as engine:
            return self._link.logits(self.fit_.model.predict(engine, encoded))

    def _decision_bound(self, score_bound: np.ndarray) -> np.ndarray:
        bound = score_bound * self._link.slopes.max()
        return bound.sum(axis=1) if bound.shape[1] == 2 else bound


def _decision(logits: np.ndarray) -> np.ndarray:
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits
