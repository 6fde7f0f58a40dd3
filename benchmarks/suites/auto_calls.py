from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.contenders import boosting, ours
from benchmarks.data import Split, generate_table
from benchmarks.measure import time_calls
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

BATCH = 10_000
CASES = [
    Case("mixed", 500, generated=True),
    Case("mixed", 5_000, generated=True),
    Case("mixed", 50_000, generated=True),
    Case("wide", 2_000, generated=True),
]
CALLS = (
    *("fit", "error", "predict 1 row", "predict 10,000", "interval of 1 row"),
    *("interval of 10,000", "std of 10,000", "error_bound of 10,000", "save", "load"),
    *("novelty of 10,000", "explain 100", "slopes of 10,000", "covariance of 500", "update by a tenth"),
    *("fit 5 classes", "accuracy", "predict_proba 10,000"),
)


def load(task: Task) -> Split:
    shape, rows = task.case.dataset, task.case.rows or 0
    split = generate_table(shape, rows, BATCH)
    if shape == "mixed":
        return split
    return replace(
        split, X=pd.DataFrame(split.X).add_prefix("x"), X_test=pd.DataFrame(split.X_test).add_prefix("x")
    )


def measure(split: Split, regressor: Any, classifier: Any, own: dict[str, Any]) -> Metrics:
    """`own` holds the calls that differ between libraries."""
    batch, row = split.head(None, BATCH), split.X_test[:1]
    edges = np.quantile(split.y, [0.2, 0.4, 0.6, 0.8])
    calls = {
        "fit": partial(regressor.fit, split.X, split.y),
        "predict 1 row": partial(regressor.predict, row),
        "predict 10,000": partial(regressor.predict, batch.X_test),
        "interval of 1 row": partial(regressor.predict_interval, row, 0.9),
        "interval of 10,000": partial(regressor.predict_interval, batch.X_test, 0.9),
        "fit 5 classes": partial(classifier.fit, split.X, np.digitize(split.y, edges)),
        "predict_proba 10,000": partial(classifier.predict_proba, batch.X_test),
    }
    metrics = time_calls(calls | own)
    right = classifier.predict_proba(batch.X_test).argmax(axis=1) == np.digitize(batch.y_test, edges)
    return metrics | {"error": batch.error(regressor.predict(batch.X_test)), "accuracy": float(right.mean())}


def ridgewise(task: Task) -> Metrics:
    import ridgewise

    split, path = load(task), task.scratch / "model"
    model = ridgewise.AutoKernelRidge()
    ours.warm_up_auto(split)
    tenth = len(split.y) // 10
    own = {
        "std of 10,000": partial(model.predict, split.X_test[:BATCH], return_std=True),
        "error_bound of 10,000": partial(model.error_bound, split.X_test[:BATCH]),
        "novelty of 10,000": partial(model.novelty, split.X_test[:BATCH]),
        "explain 100": partial(model.explain, split.X_test[:100]),
        "slopes of 10,000": partial(model.predict_gradient, split.X_test[:BATCH]),
        "covariance of 500": partial(model.predict, split.X_test[:500], return_cov=True),
        "update by a tenth": lambda: copy(model).update(split.X_test[:tenth], split.y_test[:tenth]),
        "save": partial(model.save, path),
        "load": partial(ridgewise.load, path),
    }
    return measure(split, model, ridgewise.AutoKernelRidgeClassifier(), own)


def lightgbm(task: Task) -> Metrics:
    import joblib

    model, path = boosting.Regressor(boosting.SETTINGS, intervals=True), task.scratch / "model"
    split = load(task).with_categories()
    own = {
        "explain 100": lambda: model.boosters[0].predict(split.X_test[:100], pred_contrib=True),
        "save": partial(joblib.dump, model, path),
        "load": partial(joblib.load, path),
    }
    return measure(split, model, boosting.Classifier(), own)


SUITE = Suite(
    description="Each call of the Auto estimators on pandas frames. LightGBM is handed its categories and "
    "times already encoded, its intervals have one width, it explains by `pred_contrib`, and its file is "
    "joblib's.",
    cases=CASES,
    contenders=[Contender("ridgewise", ridgewise), Contender("lightgbm", lightgbm, requires="lightgbm")],
    columns=(*CALLS, "peak_gb"),
    by_call=True,
)
