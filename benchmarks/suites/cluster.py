from contextlib import nullcontext
from functools import partial
from typing import Any

from benchmarks.data import generate_split
from benchmarks.measure import best_time
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

COLUMNS, TEST_ROWS, PARTITIONS, WORKERS, FITS = 10, 10_000, 8, 2, 3


def measure(task: Task, workers: int) -> Metrics:
    import dask
    import dask.array as da
    from distributed import Client, wait

    from ridgewise import KernelRidge

    assert task.case.rows is not None
    split = generate_split(task.case.rows, TEST_ROWS, COLUMNS)
    model = KernelRidge(0.1, kernel="rbf", gamma=0.05, n_jobs=WORKERS, **task.case.settings)
    options = {"n_workers": workers, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**options) if workers else nullcontext() as client:
        data: Any = split.X, split.y
        if client:
            rows = task.case.rows // PARTITIONS
            data = dask.persist(da.from_array(split.X, (rows, -1)), da.from_array(split.y, rows))
            wait(data)
        # The first fit also loads libraries and compiled code, in each worker.
        fit_s, _ = best_time(lambda: model.fit(*data), at_least=FITS)
        metrics = {
            "fit_s": fit_s,
            "iterations": model.n_iter_,
            "error": split.error(model.predict(split.X_test)),
        }
        if client:
            sent = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
            metrics["MB sent per fit"] = sum(sent.values()) / FITS / 1e6
    return metrics


SUITE = Suite(
    description=f"KernelRidge on generated rows of {COLUMNS} columns: in memory on {WORKERS} threads, and "
    f"in {PARTITIONS} partitions on {WORKERS} single-thread Dask workers. The best of three fits.",
    cases=[
        Case("generated", 1_000_000, "nystrom", {"approximation": "nystrom", "rank": 1000}, generated=True),
        Case("generated", 30_000, "exact", generated=True),
    ],
    contenders=[
        Contender("ridgewise", partial(measure, workers=0), requires="distributed"),
        Contender("ridgewise-dask", partial(measure, workers=WORKERS), requires="distributed"),
    ],
    columns=("fit_s", "iterations", "MB sent per fit", "error"),
)
