import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.data import generate_table
from benchmarks.measure import time_calls
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

RIDGEWISE = (sys.executable, "-m", "ridgewise")
SCRIPT = (sys.executable, str(Path(__file__).parents[1] / "contenders" / "script.py"))
SIZES = (500, 5_000)
TEST_FILES = {"10": 10, "10,000": 10_000, "1,000,000": 1_000_000}
PROGRAM = """
import numpy as np
from {} import KernelRidge
X = np.random.default_rng(0).normal(size=({}, 6))
KernelRidge(kernel="rbf").fit(X, np.sin(X.sum(axis=1))).predict(X)
"""
FIRST = ", first ever"


def write_tables(task: Task) -> None:
    split = generate_table("mixed", 5_000, max(TEST_FILES.values()))
    for rows in SIZES:
        split.X.assign(y=split.y)[:rows].to_csv(task.scratch / f"train{rows}.csv", index=False)
    for rows in (*TEST_FILES.values(), 100, *(rows // 10 for rows in SIZES)):
        split.X_test.assign(y=split.y_test)[:rows].to_csv(task.scratch / f"{rows}.csv", index=False)


def measure(task: Task, commands: dict[str, Sequence[str]], first: Sequence[str]) -> Metrics:
    """The commands in `first` are also timed with no compiled code in the cache."""

    def run(command: Sequence[str], **variables: str) -> float:
        # An installed package has its bytecode.
        environment, start = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | variables, time.perf_counter()
        subprocess.run(command, cwd=task.scratch, env=environment, check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - start

    metrics = time_calls({name: partial(run, command) for name, command in commands.items()})
    for name in first:
        with tempfile.TemporaryDirectory() as empty:
            metrics[name + FIRST] = run(commands[name], NUMBA_CACHE_DIR=empty)
    return metrics


def ridgewise(task: Task) -> Metrics:
    train, model = f"train{task.case.rows}.csv", "model.ridgewise"
    tenth = f"{(task.case.rows or 0) // 10}.csv"
    commands = {
        "KernelRidge program": [sys.executable, "-c", PROGRAM.format("ridgewise", task.case.rows)],
        "fit": [*RIDGEWISE, "fit", train, "--target", "y", "--output", model],
        **{
            f"predict {name}": [*RIDGEWISE, "predict", model, f"{rows}.csv", "--output", "out.csv"]
            for name, rows in TEST_FILES.items()
        },
        "predict --explain 100": [
            *RIDGEWISE,
            "predict",
            model,
            "100.csv",
            "--explain",
            "--output",
            "out.csv",
        ],
        "update by a tenth": [*RIDGEWISE, "update", model, tenth, "--output", "updated.ridgewise"],
        "evaluate 10,000": [*RIDGEWISE, "evaluate", model, "10000.csv"],
        "audit 10,000": [*RIDGEWISE, "audit", model, train, "10000.csv"],
        "report": [*RIDGEWISE, "report", model, "--output", "report.html"],
        "--help": [*RIDGEWISE, "--help"],
    }
    return measure(task, commands, first=["KernelRidge program", "fit"])


def lightgbm(task: Task) -> Metrics:
    commands = {
        "fit": [*SCRIPT, "fit", f"train{task.case.rows}.csv"],
        **{f"predict {name}": [*SCRIPT, "predict", f"{rows}.csv"] for name, rows in TEST_FILES.items()},
        "predict --explain 100": [*SCRIPT, "explain", "100.csv"],
        "evaluate 10,000": [*SCRIPT, "evaluate", "10000.csv"],
    }
    return measure(task, commands, first=["fit"])


def scikit_learn(task: Task) -> Metrics:
    program = [sys.executable, "-c", PROGRAM.format("sklearn.kernel_ridge", task.case.rows)]
    return measure(task, {"KernelRidge program": program}, first=["KernelRidge program"])


SUITE = Suite(
    description="Whole processes, from start to exit. The program fits and predicts 6 columns. The commands "
    "read CSV, beside a script of pandas and LightGBM that writes no intervals or bounds. A first run ever "
    "has no compiled code in its cache.",
    cases=[Case("mixed", rows, generated=True) for rows in SIZES],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("lightgbm", lightgbm, requires="lightgbm"),
        Contender("scikit-learn", scikit_learn, requires="sklearn"),
    ],
    columns=(
        *(name + when for name in ("KernelRidge program", "fit") for when in ("", FIRST)),
        *(f"predict {name}" for name in TEST_FILES),
        *("predict --explain 100", "update by a tenth"),
        *("evaluate 10,000", "audit 10,000", "report", "--help"),
    ),
    prepare=write_tables,
    by_call=True,
)
