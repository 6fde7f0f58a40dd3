"""A training table with its copies merged, in an order that its content alone decides."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ridgewise.checks import require_one_each
from ridgewise.tables.categories import find_levels
from ridgewise.tables.copies import find_copies
from ridgewise.tables.ranks import Ranked, dense_codes, rank_column, row_hashes
from ridgewise.tables.table import Table

# In time, equal inputs with other targets are copies only within one of this many periods. Further apart
# they are a series, which later rows will continue.
_PERIODS = 20


@dataclass(frozen=True, kw_only=True)
class DistinctRows:
    """Copies of a row are one row with their total weight and mean target, which is the same ridge problem.

    Rows of zero weight are gone. If there are `moments`, the rows are sorted by them first.
    """

    table: Table
    Y: np.ndarray
    weights: np.ndarray
    # How many of the user's rows each stands for, and the position of one of them.
    counts: np.ndarray
    origin: np.ndarray
    # For each of the user's rows, the row that stands for it, or -1 if its weight is zero.
    position: np.ndarray
    # Copies that differ in a counter cannot be merged, as it may be an input. They share a code here.
    copy_of: np.ndarray
    # Codes from 0. Groups that hold copies of one row are joined.
    groups: np.ndarray | None
    moments: np.ndarray | None

    @classmethod
    def of(
        cls,
        table: Table,
        Y: np.ndarray,
        weights: np.ndarray,
        groups: Any = None,
        moments: np.ndarray | None = None,
    ) -> Self:
        """`Y` is (rows, outputs). `moments` are times or positions, where the order of rows matters."""
        if len(Y) != len(table):
            raise ValueError(f"X has {len(table)} rows, but y has {len(Y)}: give one for each row.")
        counted = np.flatnonzero(weights)
        codes = None if groups is None else group_codes(groups, len(table))[counted]
        times = None if moments is None else np.unique(moments[counted], return_inverse=True)[1]
        parsed = (table if len(counted) == len(table) else table.take(counted)).parsed()
        order, row_of, copy_of, codes = _arrange(parsed, Y[counted], weights[counted], codes, times)
        given = counted[order]
        first = np.unique(row_of, return_index=True)[1]
        origin = given[first]
        position = np.full(len(table), -1)
        position[given] = row_of
        return cls(
            table=parsed.take(order[first]),
            Y=mean_by(row_of, Y[given], weights[given]),
            weights=np.bincount(row_of, weights[given]),
            counts=np.bincount(row_of),
            origin=origin,
            position=position,
            copy_of=_by_first_row(copy_of[first]),
            groups=None if codes is None else np.unique(codes[first], return_inverse=True)[1],
            moments=None if moments is None else moments[origin],
        )

    @property
    def units(self) -> np.ndarray:
        """Codes that are equal for rows that must not learn from each other."""
        return self.copy_of if self.groups is None else self.groups


def group_codes(groups: Any, rows: int) -> np.ndarray:
    """Each row's group, numbered in the order of the labels."""
    require_one_each("groups", groups, rows)
    return group_levels(groups)[1]


def group_levels(groups: Any) -> tuple[list[str], np.ndarray]:
    """The distinct labels as text, and each row's index into them."""
    levels, _, codes = find_levels(Table.of(np.asarray(groups)[:, None]).column(0))
    return levels, codes.astype(np.intp)


def mean_by(codes: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of the rows with each code. It is exact where they agree."""
    first = np.unique(codes, return_index=True)[1]
    if len(first) == len(codes):
        return Y[first]
    shares = weights / np.bincount(codes, weights)[codes]
    return Y[first] + sparse.csr_array((shares, (codes, np.arange(len(codes))))) @ (Y - Y[first][codes])


def _arrange(
    table: Table, Y: np.ndarray, weights: np.ndarray, groups: np.ndarray | None, times: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray | None]:
    """The canonical order and, in that order, each row's merged row, its set of copies and its group."""
    rows = len(table)
    ranked = (
        rank_column(table.column(index), name, table.reading(index)) for index, name in enumerate(table.names)
    )
    columns = [column for column in ranked if column is not None]
    # A matrix product would not promise equal sums for equal rows.
    values = (Y / (np.abs(Y).max(axis=0) + 1e-300) * np.linspace(1, 2, Y.shape[1]) ** np.pi).sum(axis=1)
    inputs = row_hashes((column.codes for column in columns), rows)
    # Most large tables are settled by a sort: no two rows agree, even without the columns that count them.
    measured = [column.codes for column in columns if not column.serial]
    keys = inputs if len(measured) == len(columns) else row_hashes(measured, rows)
    if np.diff(np.sort(keys)).all():
        order = np.argsort(inputs) if times is None else np.lexsort([inputs, times])
        return order, np.arange(rows), np.arange(rows), None if groups is None else groups[order]
    target = Ranked.of_numbers(values)

    # Targets only break ties, so that a row's target has no say in which rows it is validated with.
    order = np.argsort(inputs)
    if times is not None or not np.diff(inputs[order]).all():
        ties = [weights, groups, row_hashes([inputs, target.codes], rows), inputs, times]
        order = np.lexsort([key for key in ties if key is not None])

    copy_of = find_copies(columns, target, values)
    if copy_of.max() + 1 == rows:
        return order, np.arange(rows), np.arange(rows), None if groups is None else groups[order]
    if times is not None:
        disputed = (
            np.bincount(copy_of[np.unique(dense_codes(copy_of, target.codes), return_index=True)[1]]) > 1
        )
        copy_of = dense_codes(copy_of, np.where(disputed[copy_of], times * _PERIODS // (times.max() + 1), 0))
    if groups is not None:
        groups = _joined(groups, copy_of)
        copy_of = dense_codes(copy_of, groups)
    row_of = _by_first_row(dense_codes(copy_of, inputs)[order])
    return order, row_of, copy_of[order], None if groups is None else groups[order]


def _by_first_row(codes: np.ndarray) -> np.ndarray:
    """The same classes, numbered in the order in which they first occur."""
    if (np.diff(codes) > 0).all():
        return np.arange(len(codes))
    _, first, dense = np.unique(codes, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[dense]


def _joined(groups: np.ndarray, copy_of: np.ndarray) -> np.ndarray:
    """Join the groups that share a row, unless most do: then new groups will share those rows too."""
    members = sparse.csr_array((np.ones(len(groups)), (groups, copy_of)))
    links = sparse.block_array([[None, members], [members.T, None]])
    joined = connected_components(links, directed=False)[1][groups]
    count = len(np.unique(joined))
    return joined if count >= max(2, len(np.unique(groups)) / 3) else groups
