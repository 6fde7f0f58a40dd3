"""Training rows that a Nyström fit refers to without owning, for its hypergradient.

They are neither copied nor saved: either would make the model as large as the data.
"""

import zlib
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from ridgewise.engines import Engine
from ridgewise.estimators.fits.base import Fit
from ridgewise.solvers.problem import Problem
from ridgewise.solvers.rows import MemoryRows, Rows

# Gives the rows, unless they are gone or the caller has edited them since.
Loan = Callable[[Engine], Rows | None]

_loans: WeakKeyDictionary[Fit, Loan] = WeakKeyDictionary()


def _checksum(problem: Problem) -> int:
    return zlib.crc32(np.ascontiguousarray(problem.X.data if sparse.issparse(problem.X) else problem.X).data)


def while_unchanged(problem: Problem) -> Loan:
    checksum = _checksum(problem)
    return lambda engine: (
        MemoryRows(engine, problem.X, problem.Y, problem.weights) if _checksum(problem) == checksum else None
    )


def lend(fit: Fit, loan: Loan) -> None:
    _loans[fit] = loan


def training_rows(fit: Fit, engine: Engine) -> Rows | None:
    return _loans[fit](engine) if fit in _loans else None
