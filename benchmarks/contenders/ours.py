"""Ridgewise's estimators, warmed up and measured."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import Split, generate_split
from benchmarks.measure import measure_classifier, measure_regressor, score_intervals, warm_up
from benchmarks.suite import Metrics, Task

# Smaller problems are solved without the compiled code, so they would not load it.
WARM_ROWS = 3_000


def measure_fixed(split: Split, **settings: Any) -> Metrics:
    from ridgewise import KernelRidge

    build = partial(KernelRidge, random_state=0, **settings)
    if len(split.y) > WARM_ROWS:
        warm_up(build(solver="iterative", max_iter=5), split, max(WARM_ROWS, settings.get("rank", 0)))
    metrics, model = measure_regressor(build, split, WARM_ROWS)
    return metrics | _describe(model, split)


def warm_up_auto(split: Split, approximations: tuple[str, ...] = ()) -> None:
    """`approximations` are those that the measured fit may choose, and a small warm-up would not."""
    from ridgewise import AutoKernelRidge

    # Few columns load the same code as many, and tune sooner.
    rows = min(WARM_ROWS, len(split.y))
    for approximation in ("auto", *approximations):
        warm_up(AutoKernelRidge(approximation=approximation), generate_split(rows, rows), rows)


def measure_auto(split: Split, intervals: bool = False, approximations: tuple[str, ...] = ()) -> Metrics:
    from ridgewise import AutoKernelRidge

    warm_up_auto(split, approximations)
    metrics, model = measure_regressor(AutoKernelRidge, split, warm_rows=0)
    return metrics | _describe(model, split) | (score_intervals(model, split) if intervals else {})


def fit_auto(split: Split, **options: Any) -> Any:
    """The regressor, or for a text target the classifier."""
    from ridgewise import AutoKernelRidge, AutoKernelRidgeClassifier

    kind = AutoKernelRidge if split.y.dtype.kind in "iuf" else AutoKernelRidgeClassifier
    return kind(**options).fit(split.X, split.y)


def warm_up_committee(split: Split) -> None:
    """Load the libraries and the compiled code, with hardly any tuning."""
    fit_auto(split.head(WARM_ROWS), max_time=0.2)


def auto(task: Task, **options: Any) -> Metrics:
    return measure_auto(task.split(), **options)


def auto_classifier(task: Task) -> Metrics:
    from ridgewise import AutoKernelRidgeClassifier

    generated = generate_split(WARM_ROWS, WARM_ROWS)
    warm_up(AutoKernelRidgeClassifier(), replace(generated, y=generated.y > 0), WARM_ROWS)
    return measure_classifier(AutoKernelRidgeClassifier, task.split(), warm_rows=0)


def _describe(model: Any, split: Split) -> Metrics:
    """The model, and the worst output's certificate as a share of what `tol` allows: at most 1 is met."""
    approximation = getattr(model, "approximation_", model.approximation)
    metrics: Metrics = {"model": approximation or "exact", "iterations": model.n_iter_}
    if approximation is None:
        metrics["certificate"] = float(np.max(model.certificate_ / (model.tol * split.y.std(axis=0))))
    return metrics
