"""Training rows that a Nyström model can find again without owning them."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ridgewise.engines import Engine
from ridgewise.solvers.rows import MemoryRows, Rows

# Gives the rows, or None if the caller has edited them since.
Reopen = Callable[[Engine], Rows | None]


class TrainingRows(Rows, Protocol):
    """Rows that can be opened a second time."""

    def reopener(self) -> Reopen:
        """A way back to these rows that holds no copy of them."""


class CallersRows(MemoryRows):
    """Rows whose points are the caller's own array."""

    def __init__(
        self, engine: Engine, X: Any, Y: np.ndarray, weights: np.ndarray, given: tuple[Any, ...] | None = None
    ) -> None:
        """`given` is the same three with the rows of zero weight, if any, to open in their place."""
        super().__init__(engine, X, Y, weights)
        self._given = given or (X, Y, weights)

    def reopener(self) -> Reopen:
        X, Y, weights = self._given
        return partial(_if_unchanged, X, Y, weights, _checksum(X))


def _if_unchanged(X: Any, Y: np.ndarray, weights: np.ndarray, checksum: int, engine: Engine) -> Rows | None:
    return MemoryRows(engine, X, Y, weights) if _checksum(X) == checksum else None


def _checksum(X: Any) -> int:
    return zlib.crc32(np.ascontiguousarray(X.data if sparse.issparse(X) else X).data)
