import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.suite import Case, Contender, Metrics, Suite, Task

FEATURES, TARGETS, TEST_ROWS = 300, 1_000, 1_000
ALPHAS = np.logspace(-3, 5, 20)
GAMMA = 0.02


def measure(build: Callable[[str], Any], task: Task) -> Metrics:
    """The error is from the noise-free signal, whose std is 1, averaged over the targets."""
    rows, kernel, rng = task.case.rows or 0, task.case.dataset, np.random.default_rng(0)
    X = rng.normal(size=(rows + TEST_ROWS, FEATURES)) / np.sqrt(np.arange(1, FEATURES + 1))
    signal = X @ rng.normal(size=(FEATURES, TARGETS))
    signal /= signal.std(axis=0)
    Y = signal + np.geomspace(0.1, 10, TARGETS) * rng.normal(size=signal.shape)
    build(kernel).fit(X[:500], Y[:500, :10])
    start = time.perf_counter()
    model = build(kernel).fit(X[:rows], Y[:rows])
    seconds = time.perf_counter() - start
    errors = model.predict(X[rows:]) - signal[rows:]
    return {"fit_s": seconds, "error": float(np.sqrt(np.mean(errors**2, axis=0)).mean())}


def ours(task: Task) -> Metrics:
    from ridgewise import KernelRidgeCV

    return measure(
        lambda kernel: KernelRidgeCV(ALPHAS, kernel=kernel, gamma=GAMMA, alpha_per_target=True), task
    )


def himalaya(task: Task) -> Metrics:
    from himalaya.kernel_ridge import KernelRidgeCV

    def build(kernel: str) -> Any:
        parameters = {"gamma": GAMMA} if kernel == "rbf" else None
        return KernelRidgeCV(ALPHAS, kernel=kernel, kernel_params=parameters, warn=False)

    return measure(build, task)


SUITE = Suite(
    description=f"KernelRidgeCV on {TARGETS:,} targets of mixed noise, with {len(ALPHAS)} alphas.",
    cases=[Case(kernel, 5_000, generated=True) for kernel in ("rbf", "linear")],
    contenders=[Contender("ridgewise", ours), Contender("himalaya", himalaya, requires="himalaya")],
    columns=("fit_s", "peak_gb", "error"),
)
