"""Columns as the ranks of their values, which neither units nor the order of the rows affect."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ridgewise.tables import categories, text
from ridgewise.tables.columns import Column, holds_levels, is_identifier, levels_identify

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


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
        distinct, codes = np.unique(values, return_inverse=True)
        gaps = np.diff(distinct[~np.isnan(distinct)] / 2)  # halved, so that no difference overflows
        gaps = gaps[gaps > 0]
        recurrence = gaps.min() / np.quantile(gaps, 0.5, method="lower") if len(gaps) else 1.0
        serial = len(distinct) == len(values) and bool((distinct == np.round(distinct)).all())
        counter = serial and distinct[-1] < distinct[0] + 2 * len(values)
        return cls(codes, float(recurrence), serial, bool(counter))


def rank_column(array: pa.Array, name: str) -> Ranked | None:
    """The column as the encoder will read it, or None if it is constant or an identifier."""
    typed = text.interpret(array, name)
    if holds_levels(typed):
        codes = categories.find_levels(typed)[2].astype(np.intp)
        return None if not codes.any() or levels_identify(np.bincount(codes)) else Ranked(codes, 1.0)
    column = Column.of_quantities(typed, name)
    values, _ = column.read(typed)
    assert values is not None
    ranked = Ranked.of_numbers(values)
    return None if not ranked.codes.any() or is_identifier(column, values) else ranked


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
