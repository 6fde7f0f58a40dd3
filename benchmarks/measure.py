"""Warm timings and scores."""

import time
import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from benchmarks.data import Split
from benchmarks.suite import Metrics

Result = TypeVar("Result")

INTERVAL_LEVEL = 0.9
# With fewer test rows, chance alone moves the coverage by more than a point or two.
INTERVAL_TEST_ROWS = 2_000


def best_time(action: Callable[[], Result], at_least: int = 1, most: int = 20) -> tuple[float, Result]:
    """Seconds and result. A call under a second is repeated 3 to `most` times, and the best counts."""
    times: list[float] = []
    while True:
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
        steady = min(times) >= 1 or len(times) >= most or (len(times) >= 3 and sum(times) >= 0.3)
        if steady and len(times) >= at_least:
            return min(times), result
        del result  # or two models would count towards the peak memory


def time_calls(calls: dict[str, Callable[[], Any]]) -> Metrics:
    """Each call's seconds, after one run that is not timed unless it is too long for loading to show."""
    seconds = {}
    for name, call in calls.items():
        start = time.perf_counter()
        call()
        first = time.perf_counter() - start
        seconds[name] = first if first > 5 else best_time(call)[0]
    return seconds


def matmul_rate(dtype: Any) -> float:
    """The machine's pace: floating-point operations a second in a large matrix product."""
    size = 2_048
    square = np.random.default_rng(0).random((size, size), dtype=dtype)
    return 2 * size**3 / best_time(lambda: square @ square)[0]


def warm_up(model: Any, split: Split, rows: int) -> None:
    """An untimed fit that loads libraries and compiled code. Its warnings are not the measured fit's."""
    small = split.head(rows, rows)
    with warnings.catch_warnings(action="ignore"):
        model.fit(small.X, small.y).predict(small.X_test)


def measure_regressor(build: Callable[[], Any], split: Split, warm_rows: int = 300) -> tuple[Metrics, Any]:
    """Time and score a fresh model from `build`; also returns it, fitted. `warm_rows=0` skips the warm-up."""
    metrics, model, predictions = _fit_and_predict(build, split, warm_rows, "predict")
    return metrics | {"error": split.error(predictions)}, model


def measure_classifier(build: Callable[[], Any], split: Split, warm_rows: int = 300) -> Metrics:
    from sklearn.metrics import log_loss

    metrics, model, probabilities = _fit_and_predict(build, split, warm_rows, "predict_proba")
    return metrics | {
        "accuracy": float(np.mean(model.classes_[probabilities.argmax(axis=1)] == split.y_test)),
        "log_loss": float(log_loss(split.y_test, probabilities, labels=model.classes_)),
    }


def score_intervals(model: Any, split: Split) -> Metrics:
    """Coverage, and median width over the std of y; nothing where there are too few test rows."""
    if len(split.y_test) < INTERVAL_TEST_ROWS:
        return {}
    lower, upper = model.predict_interval(split.X_test, level=INTERVAL_LEVEL).T
    return {
        "coverage": float(np.mean((lower <= split.y_test) & (split.y_test <= upper))),
        "width": float(np.median(upper - lower) / split.y.std()),
    }


def covered(interval: np.ndarray, split: Split) -> np.ndarray:
    """Whether each test row is within its interval."""
    return (interval[:, 0] <= split.y_test) & (split.y_test <= interval[:, 1])


def interval_score(interval: np.ndarray, split: Split) -> float:
    """Winkler's: the mean width, plus a price for each miss, over the std of y."""
    misses = np.abs(split.y_test - split.y_test.clip(*interval.T))
    return float(np.mean(np.ptp(interval, axis=1) + 2 / (1 - INTERVAL_LEVEL) * misses) / split.y.std())


def _fit_and_predict(
    build: Callable[[], Any], split: Split, warm_rows: int, method: str
) -> tuple[Metrics, Any, np.ndarray]:
    if warm_rows:
        warm_up(build(), split, warm_rows)
    fit_s, model = best_time(lambda: build().fit(split.X, split.y))
    predict_s, predictions = best_time(lambda: getattr(model, method)(split.X_test))
    return {"fit_s": fit_s, "predict_s": predict_s, "total_s": fit_s + predict_s}, model, predictions
