from typing import Any

import numpy as np

from benchmarks.contenders import ours
from benchmarks.measure import measure_regressor
from benchmarks.suite import Case, Contender, Metrics, Suite, Task


def scikit_learn(task: Task) -> Metrics:
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    split = task.split().standardised()
    columns = split.X.shape[1]

    def build() -> Any:
        # From length scales of 1, a fit on many columns often stalls at "all is noise".
        kernel = ConstantKernel() * RBF(np.full(columns, np.sqrt(columns))) + WhiteKernel(0.1)
        return GaussianProcessRegressor(kernel, normalize_y=True, random_state=0)

    return measure_regressor(build, split, warm_rows=50)[0]


SUITE = Suite(
    description="Tuning on 500 rows, against GaussianProcessRegressor with one length scale per feature.",
    cases=[Case(dataset, 500) for dataset in ("airfoil", "concrete", "kin40k", "protein", "elevators")],
    contenders=[
        Contender("ridgewise", ours.auto),
        Contender("scikit-learn", scikit_learn, requires="sklearn"),
    ],
)
