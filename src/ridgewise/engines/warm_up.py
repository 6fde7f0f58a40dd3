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


def warm_up(precisions: tuple[str, ...] = _PRECISIONS) -> None:
    """Run each job once on a few points: first those of every fit, in this order of precisions."""
    points, column = np.arange(16.0).reshape(8, 2), np.ones((8, 1))
    # So many repeats make even these jobs worth compiling.
    with Engine(n_jobs=1, repeats=10**9) as engine:
        operators = [engine.operator(Gaussian(), points, dtype=precision) for precision in precisions]
        for operator in operators:
            operator.block()
            operator.product(column)
            operator.contract(Weights(column, column))
        for precision in precisions:
            many = np.arange(256, dtype=precision)[:, None]
            NeighbourSearch(many).nearest(engine, many, 1)
        solve_blocks(np.ones((1, 1, 1)), np.ones((1, 1)), np.ones((1, 1, 1)), compiled=True)
        for operator in operators:
            StoredOperator(operator, len(points)).product(column)
            operator.cross(points).normal_product(column, column[:, 0])


@contextmanager
def compiling_ahead(n_jobs: int | None) -> Iterator[None]:
    """At the first miss in the cache, let another process compile what is needed later, until this ends."""
    started: list[subprocess.Popen[bytes]] = []

    def start(signature: str) -> None:
        if started or thread_count(n_jobs) < 2:
            return
        # This process is about to compile the precision that it missed, so the other goes first.
        precisions = _PRECISIONS if "float32" in signature else _PRECISIONS[::-1]
        # -P keeps modules in the working folder from being imported.
        command = [sys.executable, "-P", "-m", __name__, *precisions]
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
    warm_up(tuple(sys.argv[1:]) or _PRECISIONS)
