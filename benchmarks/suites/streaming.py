import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.data import generate_split
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

COLUMNS, TEST_ROWS, FILE_ROWS, RANK = 10, 10_000, 500_000, 1000
NAMES = [f"x{index}" for index in range(COLUMNS)]


def folder_of(task: Task) -> Path:
    return task.scratch / "table"


def write_files(task: Task) -> None:
    assert task.case.rows is not None
    folder_of(task).mkdir()
    for number in range(task.case.rows // FILE_ROWS):
        split = generate_split(FILE_ROWS, 0, COLUMNS, seed=1 + number)
        table = pd.DataFrame(split.X, columns=NAMES).assign(y=split.y)
        table.to_parquet(folder_of(task) / f"part.{number}.parquet", use_dictionary=False)


def stream(task: Task) -> Metrics:
    import dask.dataframe as dd

    from ridgewise import KernelRidge

    model = KernelRidge(0.1, kernel="rbf", gamma=0.05, approximation="nystrom", rank=RANK)
    start, frame = time.perf_counter(), dd.read_parquet(folder_of(task))
    model.fit(frame[NAMES], frame.y)
    fit_s, split = time.perf_counter() - start, generate_split(FILE_ROWS, TEST_ROWS, COLUMNS)
    return {
        "fit_s": fit_s,
        "iterations": model.n_iter_,
        "files, GB": np.sum([file.stat().st_size for file in folder_of(task).iterdir()]) / 1e9,
        "error": split.error(model.predict(pd.DataFrame(split.X_test, columns=NAMES))),
    }


SUITE = Suite(
    description=f"A Nyström model of rank {RANK:,} from a Parquet folder of generated rows, with {COLUMNS} "
    f"columns and {FILE_ROWS:,} rows in each file, in one process with no cluster.",
    cases=[Case(f"parquet-{millions}m", millions * 10**6, generated=True) for millions in (1, 30)],
    contenders=[Contender("ridgewise", stream, requires="distributed")],
    columns=("files, GB", "fit_s", "iterations", "peak_gb", "error"),
    prepare=write_files,
)
