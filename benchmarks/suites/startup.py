import subprocess
import sys
import sysconfig
from pathlib import Path

from benchmarks.data import load_split
from benchmarks.measure import best_time
from benchmarks.suite import Case, Contender, Metrics, Suite, Task

RIDGEWISE = str(Path(sysconfig.get_path("scripts")) / "ridgewise")
ARGUMENTS = {"predict": ["predict", "model.ridgewise", "new.csv"], "help": ["--help"]}


def run(task: Task, command: list[str]) -> None:
    subprocess.run(command, cwd=task.scratch, check=True, stdout=subprocess.DEVNULL)


def fit_model(task: Task) -> None:
    split = load_split(task.folder, task.case.dataset).head(5_000, 10)
    split.X.assign(target=split.y).to_csv(task.scratch / "train.csv", index=False)
    split.X_test.to_csv(task.scratch / "new.csv", index=False)
    run(task, [RIDGEWISE, "fit", "train.csv", "--target", "target", "--output", "model.ridgewise"])


def time_command(task: Task, command: list[str]) -> Metrics:
    return {"total_s": best_time(lambda: run(task, command), at_least=5)[0]}


def ridgewise(task: Task) -> Metrics:
    return time_command(task, [RIDGEWISE, *ARGUMENTS[task.case.variant]])


def scikit_learn(task: Task) -> Metrics:
    return time_command(task, [sys.executable, "-c", "import sklearn.kernel_ridge"])


SUITE = Suite(
    description="Whole commands, best of five: `ridgewise predict` on 10 rows with a model of 5,000, and "
    '`ridgewise --help`, against `python -c "import sklearn.kernel_ridge"`.',
    cases=[Case("california", variant=variant) for variant in ARGUMENTS],
    contenders=[
        Contender("ridgewise", ridgewise),
        Contender("scikit-learn", scikit_learn, requires="sklearn"),
    ],
    columns=("total_s",),
    prepare=fit_model,
)
