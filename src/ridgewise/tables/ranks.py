"""Columns as the ranks of their values, which neither units nor the order of the rows affect."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ridgewise.tables import categories, words
from ridgewise.tables.columns import Column, is_identifier, levels_identify
from ridgewise.tables.numbers import only_rounding
from ridgewise.tables.parsing.reading import Reading
from ridgewise.tables.sparse import matrix_of

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FEW_ENTRIES = 3
_GLANCE = 1000


@dataclass(frozen=True)
class Ranked:
    """`codes` numbers the distinct values in order.

    `recurrence` is near 1 where values come again by their nature, as levels and whole numbers on a
    short scale do, and near 0 for measurements.
    """

    codes: np.ndarray
    recurrence: float
    # Whole numbers that differ in every row could be an identifier; consecutive ones could count the rows.
    serial: bool = False
    counter: bool = False

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        """Missing values are NaN, and share a rank."""
        # NaN would keep NumPy from its fastest sort.
        distinct, codes = np.unique(np.where(np.isnan(values), np.inf, values), return_inverse=True)
        distinct[np.isinf(distinct)] = np.nan
        gaps = np.diff(distinct[~np.isnan(distinct)] / 2)  # halved, so that no difference overflows
        gaps = gaps[gaps > 0]
        recurrence = gaps.min() / np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1.0
        serial = len(distinct) == len(values) and bool((distinct == np.round(distinct)).all())
        counter = serial and distinct[-1] < distinct[0] + 2 * len(values)
        return cls(codes, float(recurrence), serial, bool(counter))


def rank_column(array: pa.Array, name: str, reading: Reading) -> Ranked | None:
    """Parsed values as the encoder will see them, or None if they are constant or an identifier."""
    if reading.kind == "sparse":
        matrix = matrix_of(array)
        entries = row_hashes([matrix.indices, matrix.data.view(np.uint64)], matrix.nnz)
        sums = np.diff(np.append(np.uint64(0), np.cumsum(entries))[matrix.indptr])
        # Rows of a few entries, such as one-hot codes, come again by their nature.
        return Ranked(np.unique(sums, return_inverse=True)[1], float(matrix.nnz <= _FEW_ENTRIES * len(sums)))
    if reading.kind == "category":
        levels, _, codes = categories.find_levels(array)
        counts, codes = np.bincount(codes), codes.astype(np.intp)
        if words.is_free_text(levels, counts):
            return Ranked(codes, 0.0)
        return None if len(levels) == 1 or levels_identify(counts) else Ranked(codes, 1.0)
    column = Column.of_quantities(array, name, reading)
    values, _ = column.quantities(array)
    gaps = np.isnan(values)
    present = values[~gaps]
    if not len(present) or is_identifier(column, present):
        return None
    # A few rows nearly always show that a column truly varies.
    if only_rounding(np.unique(present[:_GLANCE])) and only_rounding(np.unique(present)):
        values = np.where(gaps, np.nan, 0.0)
    ranked = Ranked.of_numbers(values)
    return ranked if ranked.codes.any() else None


def row_hashes(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """A 64-bit hash of each row of some columns of integers."""
    hashes = np.zeros(rows, np.uint64)
    for column in columns:
        # The product keeps two columns from commuting where one is itself a hash.
        hashes *= _GOLDEN
        hashes += column.astype(np.uint64) + _GOLDEN
        # The finaliser of SplitMix64.
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(factor)
        hashes ^= hashes >> np.uint64(31)
    return hashes


def dense_codes(*columns: np.ndarray) -> np.ndarray:
    """Codes from 0 that are equal where all the columns of integers are."""
    return np.unique(row_hashes(columns, len(columns[0])), return_inverse=True)[1]


def input_keys(encoded: np.ndarray) -> np.ndarray:
    """A number for each encoded row that is equal for equal rows, in any block."""
    return row_hashes((encoded + 0.0).view(np.uint64).T, len(encoded))  # adding zero drops the sign of -0.0
