from benchmarks.contenders import ours
from benchmarks.data import Split, generate_split
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

TEST_ROWS = 10_000
MODELS = {
    "auto": {},
    "nystrom": {"approximation": "nystrom", "rank": 500},
    "local": {"approximation": "local", "n_neighbors": 50},
}


def load(task: Task) -> Split:
    assert task.case.rows is not None
    return generate_split(task.case.rows, TEST_ROWS)


def measure(task: Task) -> Metrics:
    if not task.case.settings:
        return ours.measure_auto(load(task), approximations=("nystrom", "local"))
    return ours.measure_fixed(load(task), kernel="rbf", gamma=0.5, alpha=0.1, **task.case.settings)


def summarise(rows: list[Metrics]) -> list[str]:
    lines = []
    for name in MODELS:
        sizes = [row for row in rows if row["case"].endswith(name) and "failure" not in row]
        if len(sizes) == 2:
            time, memory = (sizes[1][key] / sizes[0][key] for key in ("total_s", "peak_gb"))
            lines.append(
                f"{name}: ten times the rows take {time:.1f}x the time and {memory:.1f}x the memory."
            )
    return lines


SUITE = Suite(
    description=f"From 1 to 10 million generated rows of 4 columns, with {TEST_ROWS:,} test rows: "
    "AutoKernelRidge, and KernelRidge with each approximation (rank 500; 50 neighbours).",
    cases=[
        Case("generated", rows, name, settings, generated=True)
        for name, settings in MODELS.items()
        for rows in (1_000_000, 10_000_000)
    ],
    contenders=[Contender("ridgewise", measure)],
    columns=("model", "total_s", "peak_gb", "error"),
    summarise=summarise,
)
