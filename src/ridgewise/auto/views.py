"""The ways in which a member can look at the encoded columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.kernels import Kernel, Projected
from ridgewise.tables.encoding import Encoding

# Fewer numbers than this are no spectrum, and seldom share a unit.
_MANY_NUMBERS = 20
# Numbers are collinear if a few of their principal components, at most this share, explain this much.
_FEW_COMPONENTS, _EXPLAINED = 0.1, 0.99
_COMPONENTS = 14
_ROWS_PER_WEIGHT = 20
# Numbers may share a unit if most of their spreads lie within this factor, and differ by more than that.
_ALIKE_SPREADS, _EQUAL_SPREADS = 20.0, 1.3


@dataclass(frozen=True)
class View:
    """The `chosen` of all `columns`, times `matrix` if there is one."""

    columns: int
    chosen: np.ndarray
    matrix: np.ndarray | None = None

    @classmethod
    def of(cls, encoding: Encoding) -> Self:
        """All but the codes of levels, whose order means nothing."""
        return cls(len(encoding.sources), np.flatnonzero(~encoding.is_code))

    @classmethod
    def whole(cls, encoding: Encoding) -> Self:
        """For a kernel that picks its own columns."""
        return cls(len(encoding.sources), np.arange(len(encoding.sources)))

    @property
    def _is_whole(self) -> bool:
        return np.array_equal(self.chosen, np.arange(self.columns))

    def points(self, X: np.ndarray) -> np.ndarray:
        """Encoded rows in this view."""
        seen = X if self._is_whole else X.take(self.chosen, axis=1)
        return seen if self.matrix is None else seen @ self.matrix

    def kernel(self, inner: Kernel) -> Kernel:
        """A kernel of `points`, as one of the encoded rows."""
        kernel = inner if self.matrix is None else Projected(kernel=inner, matrix=self.matrix)
        return kernel if self._is_whole else kernel.on(self.chosen.tolist())


def principal_view(encoding: Encoding, X: np.ndarray) -> View | None:
    """If the numbers are collinear, their main components at unit spread, beside the other columns."""
    view, numbers = View.of(encoding), len(encoding.scaling.scale)
    if numbers < _MANY_NUMBERS or len(X) < 2 * _COMPONENTS:
        return None
    centred = X[:, :numbers] - X[:, :numbers].mean(axis=0)
    _, lengths, axes = np.linalg.svd(centred, full_matrices=False)
    few = int(_FEW_COMPONENTS * min(centred.shape))
    if np.sum(lengths[:few] ** 2) <= _EXPLAINED * np.sum(lengths**2):
        return None
    count = np.count_nonzero(lengths[: max(_COMPONENTS, few)] > 1e-7 * lengths[0])
    others = len(view.chosen) - numbers
    matrix = np.zeros((numbers + others, count + others))
    matrix[:numbers, :count] = axes[:count].T * np.sqrt(len(X)) / lengths[:count]
    matrix[numbers:, count:] = np.eye(others)
    return View(view.columns, view.chosen, matrix)


def shared_units(encoding: Encoding, rows: int) -> np.ndarray | None:
    """If the numbers seem to share a unit, a factor for each encoded column that undoes their scaling."""
    spreads = encoding.scaling.scale
    # With many rows to a column, the plain kernel learns each one's weight by itself.
    if len(spreads) < max(_MANY_NUMBERS, rows / _ROWS_PER_WEIGHT):
        return None
    low, high = np.quantile(spreads, [0.05, 0.95])
    if not _EQUAL_SPREADS * low < high < _ALIKE_SPREADS * low:
        return None
    units = np.ones(len(encoding.sources))
    units[: len(spreads)] = np.minimum(spreads / high, 2.0)
    units[: len(spreads)] /= np.sqrt(np.mean(units[: len(spreads)] ** 2))
    return units
