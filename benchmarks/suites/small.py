from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.contenders import ours
from benchmarks.data import Split
from benchmarks.measure import measure_regressor
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

# One length scale for the columns as they are stored, and a ridge near the best for it.
SETTINGS = {
    "kin40k": {"kernel": "rbf", "gamma": 0.15, "alpha": 0.01},
    "qm7": {"kernel": "rbf", "gamma": 1e-5, "alpha": 1e-5},
    "mnist5k": {"kernel": "rbf", "gamma": 0.02 / 255**2, "alpha": 0.01},
}


def load(task: Task) -> Split:
    split = task.split()
    X, X_test = (np.ascontiguousarray(part, dtype=float) for part in (split.X, split.X_test))
    split = replace(split, X=X, X_test=X_test)
    if task.case.variant == "one-hot":
        y, y_test = (np.equal.outer(part, np.unique(split.y)) * 1.0 for part in (split.y, split.y_test))
        split = replace(split, y=y, y_test=y_test)
    return split.centred()


def ridgewise(task: Task) -> Metrics:
    return ours.measure_fixed(load(task), **SETTINGS[task.case.dataset])


def scikit_learn(task: Task) -> Metrics:
    from sklearn.kernel_ridge import KernelRidge

    return measure_regressor(partial(KernelRidge, **SETTINGS[task.case.dataset]), load(task))[0]


SUITE = Suite(
    description="KernelRidge on small and on wide problems, both with the same fixed Gaussian kernel.",
    cases=[
        *(Case("kin40k", rows) for rows in (100, 300, 1_000, 2_000, 5_000)),
        Case("qm7"),
        Case("mnist5k", variant="one-hot"),
    ],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("scikit-learn", scikit_learn, requires="sklearn"),
    ],
)
