"""Fills the disk cache with the routines that fits use: `python -m ridgewise.engines.warm_up`.

A routine's machine code is the same whichever process compiles it, so this changes no result.
"""

import gc
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ridgewise.engines.compiled import misses
from ridgewise.engines.engine import Engine
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.small_systems import solve_blocks
from ridgewise.engines.stored import StoredOperator
from ridgewise.engines.threads import thread_count
from ridgewise.engines.weights import Weights
from ridgewise.kernels import Gaussian

_PRECISIONS = ("float64", "float32")
_POINTS, _COLUMN = np.arange(256.0)[:, None], np.ones((256, 1))
# So many repeats make even these jobs worth compiling.
_ENGINE = Engine(n_jobs=1, repeats=10**9)


def compile_usual(precision: str) -> None:
    """Run the jobs that nearly every fit has in this precision, once and on a few points."""
    operator = _ENGINE.operator(Gaussian(), _POINTS, dtype=precision)
    operator.block()
    operator.product(_COLUMN)
    if precision == "float64":
        NeighbourSearch(_POINTS).nearest(_ENGINE, _POINTS, 1)
    else:
        operator.contract(Weights(_COLUMN, _COLUMN))


def compile_all() -> None:
    """Those, and the jobs of the iterative solver, the approximations and hypergradients."""
    solve_blocks(np.ones((1, 1, 1)), np.ones((1, 1)), np.ones((1, 1, 1)), compiled=True)
    for precision in _PRECISIONS:
        compile_usual(precision)
        operator, points = _ENGINE.operator(Gaussian(), _POINTS, dtype=precision), _POINTS.astype(precision)
        operator.contract(Weights(_COLUMN, _COLUMN))
        operator.cross(_POINTS).normal_product(_COLUMN, _COLUMN[:, 0])
        StoredOperator(operator, len(points)).product(_COLUMN)
        NeighbourSearch(points).nearest(_ENGINE, points, 1)


@contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """At the first miss in the cache, let another process compile what is needed later, until this ends."""
    started: list[subprocess.Popen[bytes]] = []

    def start(signature: str) -> None:
        if started or thread_count(n_jobs) < 2:
            return
        # This process is about to compile the precision that it missed. Compiling more than the other
        # one's usual routines would only take a core from the fit.
        other = "float64" if "float32" in signature else "float32"
        # -P keeps modules in the working folder from being imported.
        command = [sys.executable, "-P", "-m", __name__, other]
        silent = subprocess.DEVNULL
        with suppress(OSError):
            started.append(subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent))

    misses.listeners.append(start)
    try:
        yield
    finally:
        misses.listeners.remove(start)
        for process in started:
            process.kill()
            process.wait()


if __name__ == "__main__":
    # The compiler makes many objects and frees few.
    gc.disable()
    if sys.argv[1:]:
        compile_usual(sys.argv[1])
    else:
        compile_all()
