from functools import partial
from typing import Any

from benchmarks.contenders import ours
from benchmarks.data import Split, generate_split
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEST_ROWS = 10_000


def load(task: Task) -> Split:
    assert task.case.rows is not None
    return generate_split(task.case.rows, TEST_ROWS)


def auto(task: Task) -> Metrics:
    return ours.measure_auto(load(task), approximations=("nystrom", "local"))


def fixed(task: Task, **settings: Any) -> Metrics:
    return ours.measure_fixed(load(task), kernel="rbf", gamma=0.5, alpha=0.1, **settings)


def summarise(rows: list[Metrics]) -> list[str]:
    lines = []
    for name in dict.fromkeys(row["contender"] for row in rows):
        sizes = [row for row in rows if row["contender"] == name and "failure" not in row]
        if len(sizes) == 2:
            time, memory = (sizes[1][key] / sizes[0][key] for key in ("total_s", "peak_gb"))
            lines.append(
                f"{name}: ten times the rows take {time:.1f}x the time and {memory:.1f}x the memory."
            )
    return lines


SUITE = Suite(
    description=f"From 1 to 10 million generated rows of 4 columns, with {TEST_ROWS:,} test rows: "
    "AutoKernelRidge, and KernelRidge with each approximation (rank 500; 50 neighbours).",
    cases=[Case("generated", rows, generated=True) for rows in (1_000_000, 10_000_000)],
    contenders=[
        Contender("ridgewise", auto),
        Contender("ridgewise-nystrom", partial(fixed, approximation="nystrom", rank=500)),
        Contender("ridgewise-local", partial(fixed, approximation="local", n_neighbors=50)),
    ],
    columns=("fit_s", "predict_s", "total_s", "peak_gb", "error"),
    summarise=summarise,
)
