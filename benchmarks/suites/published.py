import numpy as np
import pandas as pd

from benchmarks.contenders import ours
from benchmarks.data import Split, table_path
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

# RMSE of the tuned and ensembled RealMLP on the first fold of TabArena (Erickson et al. 2025).
REALMLP = {
    "diamonds": 511.1,
    "california": 0.2002,
    "protein_raw": 3.139,
    "wine_quality": 0.584,
    "airfoil": 1.011,
    "concrete": 4.140,
}
SMALL_ROWS = 10_000


def ridgewise(task: Task) -> Metrics:
    name = task.case.dataset
    table = pd.read_parquet(table_path(task.folder, name))
    X, y = table.iloc[:, :-1], table.iloc[:, -1].to_numpy(float)
    if name == "california":  # as TabArena has it
        X, y = X.drop(columns="ocean_proximity"), np.log(y)
    fold = np.random.default_rng(0).permutation(len(y)) % 3

    def rmse(test: np.ndarray) -> float:
        model = ours.fit_auto(Split(X[~test], y[~test], X[test], y[test]), effort="high")
        return float(np.sqrt(np.mean((model.predict(X[test]) - y[test]) ** 2)))

    tests = [fold == number for number in range(3 if len(y) < SMALL_ROWS else 1)]
    error = float(np.mean([rmse(test) for test in tests]))
    return {"RMSE": error, "over RealMLP's": error / REALMLP[name]}


def summarise(rows: list[Metrics]) -> list[str]:
    ratios = [row["over RealMLP's"] for row in rows if "RMSE" in row]
    return [f"Geometric mean over RealMLP's: {np.exp(np.log(ratios).mean()):.3f}."] if ratios else []


SUITE = Suite(
    description='`effort="high"` beside the tuned and ensembled RealMLP, as published with TabArena '
    "(Erickson et al. 2025). Two thirds of the rows train, on another split than theirs; under 10,000 rows "
    "it is the mean of three folds.",
    cases=[Case(name) for name in REALMLP],
    contenders=[Contender("ridgewise", ridgewise)],
    columns=("RMSE", "over RealMLP's"),
    summarise=summarise,
)
