import numpy as np
import pytest
from reference import smooth_problem

from ridgewise.engines import Engine, memory
from ridgewise.kernels import Matern
from ridgewise.solvers.exact import Method
from ridgewise.solvers.landmarks import choose_rank
from ridgewise.solvers.nystrom import nystrom_bytes
from ridgewise.solvers.rows import MemoryRows


def chosen_rank(max_memory=None):
    """On a problem that every further landmark helps."""
    X, Y, _, _ = smooth_problem(1500, outputs=1, noise=0)
    with Engine(max_memory=max_memory, repeats=0) as engine:
        rows = MemoryRows(engine, X, Y, np.ones(len(X)))
        return choose_rank(rows, Matern(nu=0.5), np.array([1e-6]), "uniform", Method())


def test_the_rank_stops_at_the_budget(monkeypatch):
    assert chosen_rank(max_memory=nystrom_bytes(256)) == 256
    monkeypatch.setattr(memory, "total_memory", lambda: nystrom_bytes(600) / 0.6)
    assert chosen_rank() == 512


def test_a_busy_machine_gives_an_error_and_not_a_lower_rank(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: nystrom_bytes(1000))
    with pytest.raises(MemoryError, match=r"rank 1,024.*max_memory"):
        chosen_rank()
