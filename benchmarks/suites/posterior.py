import time
from typing import Any

import numpy as np

from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEST_ROWS, LEVELS = 2_000, 1_000
# The features, uniform on the unit cube, and the noise variance of each case.
SHAPES = {
    "gaussian-2d": (2, 0.09),
    "matern32-2d": (2, 0.1),
    "matern12-3d": (3, 0.01),
    "matern32-8d": (8, 0.01),
    "laplacian-8d": (8, 0.1),
    "gaussian-8d": (8, 0.01),
    "sum-with-levels": (5, 0.05),
}


def kernel_of(name: str) -> Any:
    from ridgewise.kernels import Gaussian, Laplacian, Linear, Matern, SameLevel

    return {
        "gaussian-2d": Gaussian(length_scale=0.4),
        "matern32-2d": Matern(length_scale=0.1),
        "matern12-3d": Matern(nu=0.5, length_scale=0.5),
        "matern32-8d": Matern(),
        "laplacian-8d": Laplacian(length_scale=4.0),
        "gaussian-8d": Gaussian(length_scale=0.7),
        "sum-with-levels": Matern(length_scale=0.7).on(range(4))
        + Linear().on([0, 1])
        + 0.2 * SameLevel().on([4]),
    }[name]


def measure(task: Task) -> Metrics:
    from ridgewise import KernelRidge
    from ridgewise.solvers.direct import shifted_factor
    from ridgewise.solvers.problem import RidgeSystem
    from ridgewise.uncertainty.posterior import exact_variance

    name, rows = task.case.dataset, task.case.rows or 0
    (features, alpha), kernel, rng = SHAPES[name], kernel_of(name), np.random.default_rng(0)
    points = rng.random((rows + TEST_ROWS, features))
    if name == "sum-with-levels":
        points[:, -1] = rng.integers(LEVELS, size=len(points))
    X, X_test = points[:rows], points[rows:]
    y = np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1]) + np.sqrt(alpha) * rng.normal(size=rows)
    model = KernelRidge(alpha, kernel=kernel)
    model.fit(X[:7000], y[:7000]).predict(X_test[:200], return_std=True)  # loads the compiled code

    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    std = model.predict(X_test, return_std=True)[1]
    finished = time.perf_counter()
    with model.engine() as engine:
        train = engine.operator(kernel, X)
        test, factor = train.cross(X_test), shifted_factor(RidgeSystem(train, np.full(rows, alpha)))
        errors = np.abs(std / np.sqrt(exact_variance(test, test.diagonal(), factor)) - 1)
    return {
        "fit_s": fitted - start,
        "std, s": finished - fitted,
        "dense, s": time.perf_counter() - finished,
        "share within 5%": float(np.mean(errors <= 0.05)),
    }


SUITE = Suite(
    description=f"A model's first posterior std, at {TEST_ROWS:,} points, against a dense Cholesky's.",
    cases=[Case(name, 20_000, generated=True) for name in SHAPES],
    contenders=[Contender("ridgewise", measure)],
    columns=("fit_s", "std, s", "dense, s", "share within 5%"),
)
