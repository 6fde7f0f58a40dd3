from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.data import Split, generate_table
from benchmarks.measure import time_calls
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEST_ROWS = 2_000
NAMES = ("linear", "poly", "sigmoid", "cosine", "laplacian", "chi2", "precomputed")
# With the Gaussian kernel.
FORMS = ("float32", "a data frame", "50 outputs")


def problem(split: Split, form: str) -> tuple[Split, dict[str, Any]]:
    from sklearn.metrics.pairwise import rbf_kernel

    def mapped(function: Any) -> Split:
        return replace(split, X=function(split.X), X_test=function(split.X_test))

    settings = {"alpha": 0.1, "kernel": form if form in NAMES else "rbf", "gamma": 1 / split.X.shape[1]}
    if form == "chi2":
        split = mapped(np.abs)
    elif form == "precomputed":
        split = mapped(partial(rbf_kernel, Y=split.X))
    elif form == "float32":
        split = replace(mapped(np.float32), y=np.float32(split.y))
    elif form == "a data frame":
        split = mapped(lambda X: import_module("pandas").DataFrame(X).add_prefix("x"))
    elif form == "50 outputs":
        split = replace(split, y=np.sin(np.outer(split.y, np.linspace(0.5, 3, 50))))
    return split, settings


def measure(module: str, task: Task) -> Metrics:
    metrics: Metrics = {}
    for form in (*NAMES, *FORMS):
        split, settings = problem(generate_table(task.case.dataset, task.case.rows or 0, TEST_ROWS), form)
        model = import_module(module).KernelRidge(**settings)
        calls = {
            f"fit, {form}": partial(model.fit, split.X, split.y),
            f"predict, {form}": partial(model.predict, split.X_test),
        }
        metrics |= time_calls(calls)
    return metrics


SUITE = Suite(
    description=f"KernelRidge with each other kernel and form of input, and {TEST_ROWS:,} test rows.",
    cases=[Case(shape, rows, generated=True) for shape in ("narrow", "wide") for rows in (300, 3_000)],
    contenders=[
        Contender("ridgewise", partial(measure, "ridgewise")),
        Contender("scikit-learn", partial(measure, "sklearn.kernel_ridge"), requires="sklearn"),
    ],
    columns=[f"{call}, {form}" for form in (*NAMES, *FORMS) for call in ("fit", "predict")],
    by_call=True,
)
