"""Regression that tunes itself."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from ridgewise.estimators import lazy
from ridgewise.estimators.audit import Audit, bracket
from ridgewise.estimators.auto import AutoEstimator, Outcome
from ridgewise.estimators.auto_baselines import held_out_errors
from ridgewise.estimators.auto_intervals import Intervals
from ridgewise.estimators.common import checked_targets
from ridgewise.estimators.held_out import HeldOut
from ridgewise.solvers.problem import column_norms
from ridgewise.tuning.losses import Loss, regression_loss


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

    def _targets(self, y: Any) -> tuple[np.ndarray, np.ndarray]:
        targets = checked_targets(self, y)
        self._output_shape = targets.shape[1:]
        return targets, targets.reshape(len(targets), -1)

    def _loss(self, centre: np.ndarray) -> Loss:
        return regression_loss

    def _calibrate(self, outcome: Outcome) -> None:
        rows, choice, model = outcome.rows, outcome.choice, self.model_
        self.held_out_: HeldOut | None = None
        self._intervals: Intervals | None = None
        # The kernel has unit variance; the targets' is what a Gaussian process would infer for them.
        variance = np.ones(len(outcome.scale))
        if choice.calibration is not None:
            self._intervals, spread, variance = Intervals.calibrated(outcome, model)
            held = outcome.plan.calibration
            actual, predicted, weights = (
                rows.Y[held],
                outcome.in_units(choice.calibration),
                rows.weights[held],
            )

            def error(guess: np.ndarray) -> np.ndarray:
                return column_norms((guess - actual) * np.sqrt(weights / weights.sum())[:, None])

            self.held_out_ = HeldOut(
                rows=rows.origin[held],
                actual=self._shaped(actual),
                predicted=self._shaped(predicted),
                weights=weights,
                spread=self._shaped(spread),
                errors=held_out_errors(outcome, predicted, error),
            )
        if choice.approximation is None and outcome.task.Y.any():
            variance = np.abs(np.mean(outcome.task.Y * model.dual_coef_ / outcome.scale, axis=0))
        self._amplitude = np.sqrt(variance) * outcome.scale

    def _shaped(self, by_output: np.ndarray) -> np.ndarray:
        return by_output.reshape(len(by_output), *self._output_shape)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions, and with `return_std` the Gaussian-process posterior std of the latent function."""
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "predict", X, return_std=return_std)
        if not return_std:
            return self._shaped(self._model().predict(self._encoded(X)))
        mean, std = self._model().predict(self._encoded(X), return_std=True)
        return self._shaped(mean), self._shaped(std * self._amplitude)

    def error_bound(self, X: Any) -> np.ndarray:
        """An upper bound on each prediction's distance from exact KRR; inf for an approximation."""
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "error_bound", X)
        return self._shaped(self._bound(self._encoded(X)))

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Where a new observation falls with probability `level`: (n, 2), or (n, outputs, 2).

        It is infinite if too few rows were set aside to vouch for that level.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}.")
        if lazy.is_lazy(X):
            return lazy.map_partitions(self, "predict_interval", X, level=level)
        return np.stack(self._with_interval(self._encoded(X), level)[1:], axis=-1)

    def _with_interval(self, encoded: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Predictions, with the lower and the upper ends of their intervals."""
        mean = self._model().predict(encoded)
        with self._engine() as engine:
            half = np.inf if self._intervals is None else self._intervals.half_widths(engine, encoded, level)
        return self._shaped(mean), self._shaped(mean - half), self._shaped(mean + half)

    def audit(self, X: Any, y: Any, X_test: Any, sample_weight: Any = None, groups: Any = None) -> Audit:
        """Bracket the distance from this model's predictions to exact KRR on its training rows X, y."""
        targets = checked_targets(self, y)
        exact, bound = self._exact(X, targets.reshape(len(targets), -1), X_test, sample_weight, groups)
        return bracket(self.predict(X_test), self._shaped(exact), self._shaped(bound))
