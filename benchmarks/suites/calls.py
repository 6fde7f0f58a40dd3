from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.data import Split, generate_table
from benchmarks.measure import time_calls
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

ALPHA, BATCH, MILLION, UNCERTAIN_ROWS = 0.1, 10_000, 1_000_000, 2_000
DENSE_ROWS = 5_000
GAMMA = {"narrow": 0.2, "wide": 0.01, "sparse": 0.5}
CALLS = (
    *("fit", "predict 1 row", "predict 10,000", "predict 1,000,000", "std of 1 row", "std of 2,000"),
    *("error_bound of 2,000", "audit 2,000", "hypergradient on 2,000", "save", "load"),
    *("nystrom, rank 100", "audit_gram"),
)


def load(task: Task) -> tuple[Split, dict[str, Any]]:
    shape, rows = task.case.dataset, task.case.rows or 0
    split = generate_table(shape, rows, MILLION if shape == "narrow" and rows <= DENSE_ROWS else BATCH)
    return split, {"alpha": ALPHA, "kernel": "rbf", "gamma": GAMMA[shape]}


def common_calls(model: Any, split: Split, predict_many: Callable[[Any], Any]) -> dict[str, Any]:
    calls = {
        "fit": partial(model.fit, split.X, split.y),
        "predict 1 row": partial(model.predict, split.X_test[:1]),
        "predict 10,000": partial(model.predict, split.X_test[:BATCH]),
    }
    if len(split.y_test) == MILLION:
        calls["predict 1,000,000"] = partial(predict_many, split.X_test)
    return calls


def std_calls(model: Any, split: Split) -> dict[str, Any]:
    return {
        "std of 1 row": partial(model.predict, split.X_test[:1], return_std=True),
        "std of 2,000": partial(model.predict, split.X_test[:UNCERTAIN_ROWS], return_std=True),
    }


def ridgewise(task: Task) -> Metrics:
    import ridgewise

    (split, settings), path = load(task), task.scratch / "model"
    model, few = ridgewise.KernelRidge(**settings), split.head(None, UNCERTAIN_ROWS)
    exact = ridgewise.KernelRidge(**settings)
    calls = common_calls(model, split, model.predict) | std_calls(model, split)
    calls["error_bound of 2,000"] = partial(model.error_bound, few.X_test)
    calls["audit 2,000"] = partial(ridgewise.audit, few.y_test, exact, few.X, few.y, few.X_test)
    calls["hypergradient on 2,000"] = partial(model.hypergradient, few.X_test, few.y_test)
    if task.case.dataset == "narrow" and len(split.y) <= DENSE_ROWS:
        K = np.exp(-settings["gamma"] * cdist(split.X, split.X, "sqeuclidean"))
        calls["nystrom, rank 100"] = approximate = partial(ridgewise.nystrom, K, rank=100)
        train, test = np.split(np.arange(len(K)), [len(K) // 2])
        calls["audit_gram"] = partial(
            ridgewise.audit_gram, K, approximate(), split.y[train], train, test, ALPHA
        )
    return time_calls(calls | {"save": partial(model.save, path), "load": partial(ridgewise.load, path)})


def scikit_learn(task: Task) -> Metrics:
    import joblib
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF
    from sklearn.kernel_ridge import KernelRidge

    (split, settings), path = load(task), task.scratch / "model"
    model, few = KernelRidge(**settings), split.head(None, UNCERTAIN_ROWS)

    def in_batches(X: np.ndarray) -> None:  # at once, it would hold the whole kernel matrix
        for batch in np.split(X, len(X) // UNCERTAIN_ROWS):
            model.predict(batch)

    def refit(**changes: float) -> np.ndarray:
        return KernelRidge(**settings | changes).fit(few.X, few.y).predict(few.X_test)

    calls = common_calls(model, split, in_batches)
    calls["audit 2,000"] = refit
    calls["hypergradient on 2,000"] = lambda: [refit(**{n: settings[n] * 1.001}) for n in ("alpha", "gamma")]
    if isinstance(split.X, np.ndarray):
        process = GaussianProcessRegressor(RBF((2 * settings["gamma"]) ** -0.5), alpha=ALPHA, optimizer=None)
        calls |= std_calls(process.fit(split.X, split.y), split)
    return time_calls(calls | {"save": partial(joblib.dump, model, path), "load": partial(joblib.load, path)})


SUITE = Suite(
    description="Each call of KernelRidge with a Gaussian kernel. scikit-learn's std is that of "
    "GaussianProcessRegressor, its audit a fit and a prediction, its hypergradient one more of each for "
    "alpha and for gamma, and its file joblib's. It cannot hold 50,000 rows.",
    cases=[
        *(Case(shape, rows, generated=True) for shape in GAMMA for rows in (500, 5_000)),
        Case("narrow", 50_000, generated=True, contenders=("ridgewise",)),
    ],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("scikit-learn", scikit_learn, requires="sklearn"),
    ],
    columns=CALLS,
    by_call=True,
)
