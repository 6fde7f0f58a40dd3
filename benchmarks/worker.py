"""Runs one function in a fresh process, so that its memory, threads and crashes are its own."""

import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.suite import Metrics, Task

# These override OpenBLAS's own choice of code, which a user's machine would not do.
UNSET_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
RESERVED_BYTES = 2**29


def run_isolated(
    function: Callable[[Task], Metrics | None], task: Task, timeout: float, capped: bool = False
) -> Metrics:
    """The function's metrics with the process's peak memory, or {"failure": why}."""
    request, answer, log = (task.scratch / name for name in ("request.pickle", "answer.json", "worker.log"))
    request.write_bytes(pickle.dumps((function, task, capped)))
    with log.open("w") as output:
        try:
            status = subprocess.run(
                [sys.executable, "-m", __name__, request, answer],
                cwd=Path(__file__).parents[1],
                env={name: value for name, value in os.environ.items() if name not in UNSET_VARIABLES},
                stdout=output,
                stderr=output,
                timeout=timeout,
            ).returncode
        except subprocess.TimeoutExpired:
            return {"failure": f"timed out after {timeout:g} s"}
    if status == 0:
        return json.loads(answer.read_text())
    if status < 0:
        return {"failure": f"crashed: {signal.strsignal(-status)}"}
    lines = log.read_text(errors="replace").strip().splitlines() or [f"exit status {status}"]
    print(*lines[-20:], sep="\n", file=sys.stderr)
    return {"failure": f"failed: {lines[-1][:160]}"}


def _serve(request: Path, answer: Path) -> None:
    function, task, capped = pickle.loads(request.read_bytes())
    if capped and sys.platform == "linux":
        # What is mapped already, mostly libraries, takes none of the free memory.
        limit = psutil.Process().memory_info().vms + psutil.virtual_memory().available - RESERVED_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    with warnings.catch_warnings(record=True) as caught:
        metrics = function(task) or {}
    if any(warning.category.__name__ == "ConvergenceWarning" for warning in caught):
        metrics["warning"] = "ConvergenceWarning"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    answer.write_text(json.dumps({"peak_gb": peak / 1e9} | metrics))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), Path(sys.argv[2]))
