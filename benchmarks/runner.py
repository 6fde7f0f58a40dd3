"""Runs the chosen cases and contenders of a suite, one after another."""

import importlib.util
import tempfile
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

from benchmarks.data import table_path
from benchmarks.suite import Case, Contender, Metrics, Suite, Task
from benchmarks.worker import run_isolated


def choose_entries(
    suite: Suite, only: Collection[str], names: Collection[str]
) -> list[tuple[Case, Contender]]:
    """An empty `only` means every case; empty `names`, every contender that does not wait to be asked."""
    return [
        (case, contender)
        for case in suite.cases
        if not only or case.dataset in only or case.name in only
        for contender in suite.contenders
        if (contender.name in names if names else not contender.on_request)
        and (case.contenders is None or contender.name in case.contenders)
    ]


def run_entries(
    suite: Suite, entries: list[tuple[Case, Contender]], folder: Path, timeout: float
) -> Iterator[Metrics]:
    for _, group in groupby(entries, key=lambda entry: entry[0].dataset):
        with tempfile.TemporaryDirectory(prefix="ridgewise-benchmark-") as scratch:
            prepared: Metrics | None = None
            for case, contender in group:
                task = Task(case, folder, Path(scratch))
                if importlib.util.find_spec(contender.requires) is None:
                    metrics = {"failure": "not installed"}
                else:
                    prepared = _prepare(suite, task, timeout) if prepared is None else prepared
                    metrics = prepared or run_isolated(contender.run, task, timeout, contender.capped)
                yield {"case": case.name, "contender": contender.name} | metrics


def _prepare(suite: Suite, task: Task, timeout: float) -> Metrics:
    """The failure that all of a data set's rows share; empty when they can run."""
    path = table_path(task.folder / task.case.folder, task.case.dataset)
    if not task.case.generated and not path.exists():
        return {"failure": f"no {path.name} in the data folder"}
    if suite.prepare and (failure := run_isolated(suite.prepare, task, timeout).get("failure")):
        return {"failure": f"preparation {failure}"}
    return {}
