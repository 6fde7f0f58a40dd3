import numpy as np

from benchmarks.contenders import ours, tuned
from benchmarks.measure import best_time
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

# What AutoKernelRidge tunes on srtm_terrain, for standardised columns.
TERRAIN = {"length_scale": [0.030, 0.024], "alpha": 1e-5}
DENSE_ROWS = 50_000


def prepare(task: Task) -> None:
    if not task.case.settings:
        tuned.tune(task)


def ridgewise(task: Task) -> Metrics:
    if not task.case.settings:
        return tuned.ridgewise(task)
    from ridgewise.kernels import Matern

    split, kernel = (
        task.split().standardised().centred(),
        Matern(length_scale=task.case.settings["length_scale"]),
    )
    metrics = ours.measure_fixed(split, kernel=kernel, alpha=task.case.settings["alpha"])
    return metrics | {"dense product, s": dense_product_seconds(kernel, split.X)}


def dense_product_seconds(kernel: object, X: np.ndarray) -> float:
    """One symmetric float64 product that skips nothing, scaled up from its first rows."""
    from ridgewise.engines import Engine
    from ridgewise.engines.stationary import StationaryOperator

    with Engine() as engine:
        operator = StationaryOperator(engine, kernel, X[:DENSE_ROWS], np.dtype(np.float64))
        seconds = best_time(lambda: operator.product(np.ones((DENSE_ROWS, 1))), at_least=3)[0]
    return seconds * (len(X) / DENSE_ROWS) ** 2


SUITE = Suite(
    description="A certified exact fit on numeric columns, at tuned hyperparameters. The kernel matrix would "
    "take 80 GB for beijing_air, and 11 TB for srtm_terrain, whose short-ranged kernel lets products skip "
    f"most tiles. A dense float64 product is scaled up from {DENSE_ROWS:,} rows.",
    cases=[Case("beijing_air", 100_000), Case("srtm_terrain", settings=TERRAIN)],
    contenders=[Contender("ridgewise", ridgewise)],
    columns=(
        *("fit_s", "predict_s", "peak_gb", "error", "certificate", "iterations"),
        *("ideal Cholesky, s", "dense product, s"),
    ),
    prepare=prepare,
)
