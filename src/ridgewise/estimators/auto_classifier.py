"""Classification that tunes itself."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from ridgewise.estimators import lazy
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator, Outcome
from ridgewise.estimators.auto_baselines import held_out_errors
from ridgewise.estimators.common import require_targets
from ridgewise.estimators.held_out import HeldOut
from ridgewise.tuning.losses import ClassificationLoss, Loss, softmax
from ridgewise.uncertainty.probabilities import Link

# Each class is an output of the solver, and more than this is nearly always a column of identifiers.
MOST_CLASSES = 1000


class AutoKernelRidgeClassifier(ClassifierMixin, AutoEstimator):
    """The twin of `AutoKernelRidge` for classes, with the same parameters and attributes, and `classes_`.

    It regresses on each class's indicator, is tuned on cross-entropy, and calibrates its
    probabilities on rows that it set aside. `predict` is the most probable class.
    """

    def _targets(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        require_targets(self, y)
        labels = checked_labels(y)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) > MOST_CLASSES:
            raise ValueError(
                f"y has {len(self.classes_):,} classes, and the limit is {MOST_CLASSES:,}. "
                "If it holds quantities, use AutoKernelRidge."
            )
        return indices, np.eye(len(self.classes_))[indices]

    def _loss(self, centre: np.ndarray) -> Loss:
        return ClassificationLoss(centre)

    def _calibrate(self, outcome: Outcome) -> None:
        rows, choice, plan = outcome.rows, outcome.choice, outcome.plan
        labels = rows.Y.argmax(axis=1)
        self.held_out_: HeldOut | None = None
        if choice.check is None or choice.calibration is None:
            self._link = Link.fitted(rows.Y[:0], labels[:0], rows.weights[:0])
            return
        both, held = np.concatenate([plan.check, plan.calibration]), plan.calibration
        scores = outcome.in_units(np.vstack([choice.check, choice.calibration]))
        self._link = Link.fitted(scores, labels[both], rows.weights[both])
        # The figures on the calibration rows come from a link that has not seen them.
        unseen = Link.fitted(scores[: len(plan.check)], labels[plan.check], rows.weights[plan.check])
        probabilities = softmax(unseen.logits(scores[len(plan.check) :]))

        def error(guess: np.ndarray) -> np.ndarray:
            return np.array([np.average(guess.argmax(axis=1) != labels[held], weights=rows.weights[held])])

        errors = held_out_errors(outcome, probabilities, error)
        self.held_out_ = HeldOut(
            rows.origin[held], labels[held], probabilities, rows.weights[held], None, errors
        )

    def _logits(self, X: Any) -> np.ndarray:
        scores = self._model().predict(self._encoded(X))
        return self._link.logits(scores)

    def decision_function(self, X: Any) -> np.ndarray:
        """Logits by class, or for two classes the log odds of the second."""
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "decision_function", X)
        return _decision(self._logits(X))

    def error_bound(self, X: Any) -> np.ndarray:
        """A bound on how far `decision_function` is from that of exact KRR; inf for an approximation."""
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "error_bound", X)
        return self._decision_bound(self._bound(self._encoded(X)))

    def _decision_bound(self, score_bound: np.ndarray) -> np.ndarray:
        bound = score_bound * self._link.slopes.max()
        return bound.sum(axis=1) if bound.shape[1] == 2 else bound

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from `decision_function` to that of exact KRR on the training rows X, y."""
        decisions, indicators = self.decision_function(X_test), checked_labels(y)[:, None] == self.classes_
        if not indicators.any(axis=1).all():
            raise ValueError("y has classes that the model was not fitted on: pass its training rows.")
        exact, bound = self._exact(X, indicators.astype(np.float64), X_test, sample_weight, groups)
        return bracket(decisions, _decision(self._link.logits(exact)), self._decision_bound(bound))

    def predict_proba(self, X: Any) -> np.ndarray:
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "predict_proba", X)
        return softmax(self._logits(X))

    def predict(self, X: Any) -> np.ndarray:
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "predict", X)
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _decision(logits: np.ndarray) -> np.ndarray:
    return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits


def checked_labels(y: Any) -> np.ndarray:
    try:
        labels = column_or_1d(y, warn=True)
        missing = np.flatnonzero((labels != labels) | (labels == None))  # noqa: E711 (elementwise)
    except TypeError:  # pandas' NA has no truth value
        raise ValueError("y has missing labels: leave those rows out, or label them.") from None
    if len(missing) or (labels.dtype.kind == "f" and np.isinf(labels).any()):
        raise ValueError(
            "Input y contains NaN, infinity or missing labels: leave those rows out, or label them."
        )
    if labels.dtype.kind in "fc":
        check_classification_targets(labels)
    elif labels.dtype == object and len({isinstance(label, str) for label in set(labels)}) > 1:
        raise ValueError("y mixes text with other labels: make them all text, or all numbers.")
    return labels
