"""Repeated rows. A row validated against its own copy rewards memorising, so copies are merged first."""

from dataclasses import dataclass

import numpy as np

from ridgewise.engines.operator import spans

# Up to this many distinct values make a column, or a table, discrete.
_FEW = 30


@dataclass(frozen=True)
class Units:
    """Row i belongs to `of_row[i]`, whose first row is `first`. The order of the rows does not matter."""

    first: np.ndarray
    of_row: np.ndarray
    # Of the points that occur more than once, the share whose targets differ.
    disagreement: float


def _fingerprints(M: np.ndarray) -> np.ndarray:
    """A number per row that is equal for equal rows. A matrix product would not promise that."""
    mixture = np.random.default_rng(0).uniform(1, 2, M.shape[1])
    return np.concatenate([(M[rows] * mixture).cumsum(axis=1)[:, -1] for rows in spans(len(M), 4096)])


def _repeats_previous(M: np.ndarray, order: np.ndarray, fingerprints: np.ndarray) -> np.ndarray:
    same = np.concatenate([[False], np.diff(fingerprints[order]) == 0])
    suspects = np.flatnonzero(same)
    same[suspects] = (M[order[suspects]] == M[order[suspects - 1]]).all(axis=1)
    return same


def find_units(X: np.ndarray, Y: np.ndarray) -> Units:
    """Rows that agree in X and Y are one unit, unless the table is so discrete that they would anyway."""
    of_x, of_y = _fingerprints(X), _fingerprints(Y)
    order = np.lexsort([of_y, of_x])
    same_x = _repeats_previous(X, order, of_x)
    is_copy = same_x & _repeats_previous(Y, order, of_y)
    point = np.cumsum(~same_x)
    repeated, conflicting = (len(np.unique(point[rows])) for rows in (same_x, same_x & ~is_copy))
    disagreement = conflicting / max(repeated, 1)
    if is_copy.any():
        few_points = point[-1] <= _FEW and is_copy.mean() > 0.75
        few_targets = disagreement > 0.1 and len(np.unique(of_y)) <= _FEW
        # Then they are separate observations, and holding all of them out would hide a whole point.
        is_copy &= not (few_points or few_targets)
    of_row = np.empty(len(order), np.intp)
    of_row[order] = np.cumsum(~is_copy) - 1
    return Units(order[~is_copy], of_row, disagreement)
