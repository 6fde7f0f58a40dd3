"""Training rows that a Nyström fit refers to without owning, for its hypergradient.

They are neither copied nor saved: either would make the model as large as the data.
"""

import zlib
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ridgewise.engines import Engine
from ridgewise.estimators.fits.base import Fit
from ridgewise.solvers.problem import Problem
from ridgewise.solvers.rows import MemoryRows, Rows

_loans: WeakKeyDictionary[Fit, tuple[Problem, int]] = WeakKeyDictionary()


def _checksum(problem: Problem) -> int:
    return zlib.crc32(np.ascontiguousarray(problem.X.data if sparse.issparse(problem.X) else problem.X).data)


def lend(fit: Fit, problem: Problem) -> None:
    _loans[fit] = problem, _checksum(problem)


def training_rows(fit: Fit, engine: Engine) -> Rows | None:
    """The rows, unless they are gone or the caller has edited them since."""
    problem, checksum = _loans.get(fit, (None, 0))
    if problem is None or _checksum(problem) != checksum:
        return None
    return MemoryRows(engine, problem.X, problem.Y, problem.weights)
