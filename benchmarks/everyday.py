"""The everyday tables and their protocol. They are in the data folder's `everyday`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import Split, load_split, table_path
from benchmarks.measure import best_time
from benchmarks.suite import Case, Metrics, Task

TABLES = (
    *("births", "car_prices", "caravan", "chicago", "churn", "college", "cps1988", "cpu_activity"),
    *("doctor_visits", "grid", "insteval", "insurance", "lending", "loans", "meats", "movielens", "pension"),
    *("permeability", "rodents", "sacramento", "scorecard", "splice", "taxi", "telecom", "txhousing", "wage"),
)
TRAINING_ROWS, TEST_ROWS = 12_000, 8_000
# One split of a smaller table says more about the split than about the model.
SMALL_ROWS, SMALL_SPLITS = 3_000, 5


def cases(tables: tuple[str, ...] = TABLES) -> list[Case]:
    return [Case(name, folder="everyday") for name in tables]


def splits(task: Task) -> list[Split]:
    """One split, or five of a small table."""
    folder, name = task.folder / task.case.folder, task.case.dataset
    count = SMALL_SPLITS if len(pd.read_parquet(table_path(folder, name))) < SMALL_ROWS else 1
    return [load_split(folder, name, seed=seed).head(TRAINING_ROWS, TEST_ROWS) for seed in range(count)]


def has_classes(split: Split) -> bool:
    return split.y.dtype.kind not in "iuf"


def error_of(model: Any, split: Split) -> float:
    """The log loss for classes, and otherwise the RMSE over the std of y."""
    if not has_classes(split):
        return split.error(model.predict(split.X_test))
    actual = split.y_test[:, None] == np.asarray(model.classes_)
    return float(-np.log((model.predict_proba(split.X_test) * actual).sum(axis=1)).mean())


def measure(fit: Callable[[Split], Any], some: list[Split]) -> Metrics:
    """The mean error and the mean seconds of a fit and a prediction."""
    seconds, errors = np.mean([best_time(lambda: error_of(fit(each), each), most=1) for each in some], axis=0)  # noqa: B023
    return {"error": float(errors), "total_s": float(seconds), "classes": has_classes(some[0])}


def with_calendar(X: pd.DataFrame) -> pd.DataFrame:
    """Each date as its time, weekday and day of the year, as users of trees give it."""
    X = X.copy()
    for name in X.select_dtypes(["datetime", "datetimetz"]):
        X[f"{name} weekday"], X[f"{name} day"] = X[name].dt.day_of_week, X[name].dt.day_of_year
        X[name] = X[name].astype("int64")
    return X
