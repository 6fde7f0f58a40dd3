"""LightGBM, stopped early on a tenth of the training rows."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from benchmarks.measure import measure_classifier, measure_regressor, score_intervals
from benchmarks.suite import Metrics, Task

SETTINGS = {"n_estimators": 5_000, "learning_rate": 0.05, "num_leaves": 31}
LARGE_SETTINGS = {"n_estimators": 1_000, "learning_rate": 0.1, "num_leaves": 255}
PATIENCE = 50


def fit_stopped(kind: str, settings: dict[str, Any], X: Any, y: np.ndarray) -> Any:
    import lightgbm

    model = getattr(lightgbm, kind)(**settings, random_state=0, verbose=-1)
    held = _held_rows(y)
    stop = lightgbm.early_stopping(PATIENCE, verbose=False)
    return model.fit(X[:-held], y[:-held], eval_X=X[-held:], eval_y=y[-held:], callbacks=[stop])


class Regressor:
    """One booster per output, with split-conformal intervals from the rows that it held out."""

    def __init__(self, settings: dict[str, Any], intervals: bool) -> None:
        self.settings, self.intervals = settings, intervals

    def fit(self, X: Any, y: np.ndarray) -> Self:
        outputs = y.reshape(len(y), -1).T
        self.boosters = [fit_stopped("LGBMRegressor", self.settings, X, output) for output in outputs]
        self.shape, held = y.shape[1:], _held_rows(y)
        if self.intervals:
            # These rows also chose the number of trees, which can only make the peer's intervals narrower.
            self.misses = np.sort(np.abs(self.predict(X[-held:]) - y[-held:]), axis=0)
        return self

    def predict(self, X: Any) -> np.ndarray:
        predictions = np.column_stack([booster.predict(X) for booster in self.boosters])
        return predictions.reshape(len(X), *self.shape)

    def predict_interval(self, X: Any, level: float) -> np.ndarray:
        radius = self.misses[int(np.ceil(level * (len(self.misses) + 1))) - 1]
        return self.predict(X)[:, None] + [-radius, radius]


class Classifier:
    def fit(self, X: Any, y: np.ndarray) -> Self:
        self.booster = fit_stopped("LGBMClassifier", SETTINGS, X, y)
        self.classes_ = self.booster.classes_
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.booster.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.booster.predict_proba(X)


def regressor(task: Task, settings: dict[str, Any] = SETTINGS, intervals: bool = False) -> Metrics:
    split = task.split().with_categories()
    metrics, model = measure_regressor(partial(Regressor, settings, intervals), split)
    metrics["note"] = f"{max(booster.best_iteration_ for booster in model.boosters)} trees"
    return metrics | (score_intervals(model, split) if intervals else {})


def classifier(task: Task) -> Metrics:
    split = task.split().with_categories()
    # LightGBM 4.7 encodes text labels in y but not in eval_y.
    classes = np.unique(np.concatenate([split.y, split.y_test]))
    y, y_test = (np.searchsorted(classes, part) for part in (split.y, split.y_test))
    return measure_classifier(Classifier, replace(split, y=y, y_test=y_test))


def _held_rows(y: np.ndarray) -> int:
    """The rows are shuffled already, so the last ones are a random sample."""
    return len(y) // 10
