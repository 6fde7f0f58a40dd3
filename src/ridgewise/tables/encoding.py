"""How a table becomes the matrix that kernels see."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ridgewise.tables.categories import match_levels
from ridgewise.tables.columns import Column, missing_flag
from ridgewise.tables.numbers import Scaling
from ridgewise.tables.table import Table

_CACHED_CELLS = 2**15


@dataclass(frozen=True, eq=False)
class Encoding:
    """The output holds the scaled numbers and time trends first, in input order, then all other features.

    `named` says whether the training table had column names.
    """

    columns: list[Column]
    scaling: Scaling
    named: bool
    # Whether each column that is encoded by its mean targets also gives, at the very end, its level's code.
    level_codes: bool = False

    @cached_property
    def sources(self) -> np.ndarray:
        """For each output column, the index of its input column."""
        sources = [index for index, column in enumerate(self.columns) if column.scaled]
        sources += [index for index, column in enumerate(self.columns) for _ in column.extras]
        return np.array(sources + self._coded or [0])

    @cached_property
    def _coded(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.by_target and self.level_codes]

    @property
    def is_code(self) -> np.ndarray:
        """Which output columns are codes of levels."""
        return np.arange(len(self.sources)) >= len(self.sources) - len(self._coded)

    def means_of(self, source: int) -> np.ndarray:
        """Which output columns are the mean targets of one input column."""
        return (self.sources == source) & ~self.is_code

    @property
    def by_target(self) -> np.ndarray:
        """Which output columns are mean targets."""
        return np.array([column.by_target for column in self.columns])[self.sources] & ~self.is_code

    @property
    def input_names(self) -> np.ndarray | None:
        """The training table's column names, if it had any."""
        return np.array([column.name for column in self.columns], dtype=object) if self.named else None

    @property
    def output_names(self) -> np.ndarray:
        """A name for each output column."""
        names = [column.name for column in self.columns if column.scaled]
        names += [extra for column in self.columns for extra in column.extras]
        names += [f"{self.columns[index].name}:level" for index in self._coded]
        return np.array(names or ["constant"], dtype=object)

    def transform(self, X: Any) -> np.ndarray:
        """Encode new rows."""
        return self.read(X)[0]

    def unknown(self, X: Any) -> np.ndarray:
        """(rows, input columns): gaps in a column that had none in training, and levels that it lacked."""
        return self.read(X)[1]

    def read(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """The results of `transform` and of `unknown`, in one pass."""
        table = X if isinstance(X, Table) else Table.of(X)
        return self._encode(table, self._locate(table))

    def raw_values(self, X: Any, index: int) -> np.ndarray:
        """The unscaled numbers of the input column `index`: seconds for times, and NaN where missing."""
        table = X if isinstance(X, Table) else Table.of(X)
        column = self.columns[index]
        if not column.scaled:
            raise ValueError(f"Column {column.name!r} is not read as a number or a time.")
        values, _ = column.read(table.column(self._locate(table)[index]))
        assert values is not None
        return values + column.origin

    def _locate(self, table: Table) -> list[int]:
        """Where each training column is in `table`. Ignored columns need not be there."""
        if table.named and self.named:
            return self._locate_by_name([table.name(position) for position in range(len(table.labels))])
        if len(table.labels) != len(self.columns):
            raise ValueError(
                f"X has {len(table.labels)} features, but TableEncoder is expecting "
                f"{len(self.columns)} features as input."
            )
        if self.named:
            warnings.warn(
                "X does not have valid feature names, so its columns are taken in the order of training.",
                stacklevel=2,
            )
        return list(range(len(self.columns)))

    def _locate_by_name(self, names: list[str]) -> list[int]:
        positions = {name: position for position, name in enumerate(names)}
        wanted = [column.name for column in self.columns if column.kind != "ignored"]
        absent = [name for name in wanted if name not in positions]
        # A name may differ in case or spaces, if only one column on each side could be meant.
        spare = sorted(set(names) - {column.name for column in self.columns}) if absent else []
        for name in absent:
            candidates = [other for other in spare if _folded(other) == _folded(name)]
            if len(candidates) == 1 and sum(_folded(other) == _folded(name) for other in absent) == 1:
                positions[name] = positions[candidates[0]]
        if absent := [name for name in absent if name not in positions]:
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            raise ValueError(
                f"The table is missing columns that the model was fitted on: "
                f"{', '.join(map(repr, absent[:10]))}{more}. Add them, or correct their names."
            )
        return [positions.get(column.name, -1) for column in self.columns]

    def _encode(self, table: Table, positions: list[int]) -> tuple[np.ndarray, np.ndarray]:
        unknown = np.zeros((len(table), len(self.columns)), bool)
        encoded = np.zeros((len(table), len(self.sources)))
        scaled = encoded[:, : len(self.scaling.centre)]
        # Plain numbers are copied together: on a few rows, a call per column would dominate.
        simple = [
            position
            for column, position in zip(self.columns, positions, strict=True)
            if column.scaled and not (column.origin or column.form)
        ]
        plain, matrix = table.numbers(simple)
        if np.isinf(matrix).any():  # reading its column says where
            plain, matrix = [], matrix[:, :0]
        slots, copied = dict(zip(plain, range(len(plain)), strict=True)), []
        code_slots = iter(np.flatnonzero(self.is_code))
        value_at, extras_at = 0, scaled.shape[1]
        for index, (column, position) in enumerate(zip(self.columns, positions, strict=True)):
            if column.scaled and position in slots:
                copied.append(value_at)
                if column.flagged:
                    encoded[:, extras_at] = missing_flag(matrix[:, slots[position]])
            elif column.vectors is not None:
                codes = match_levels(table.column(position), column.levels)
                encoded[:, extras_at : extras_at + len(column.extras)] = column.vectors[codes]
                unknown[:, index] = codes == len(column.levels)
                if column.by_target and self.level_codes:
                    encoded[:, next(code_slots)] = codes
            elif column.scaled or column.extras:
                values, extras = column.read(table.column(position))
                if column.scaled:
                    scaled[:, value_at] = values
                encoded[:, extras_at : extras_at + len(column.extras)] = extras
            value_at, extras_at = value_at + column.scaled, extras_at + len(column.extras)
        where = slice(None) if len(copied) == value_at else np.array(copied, np.intp)
        sources = self.sources[:value_at]
        complete = np.array([not self.columns[source].had_gaps for source in sources], bool)
        step = _CACHED_CELLS // max(value_at, 1) + 1
        for start in range(0, len(table), step):
            piece = scaled[start : start + step].copy()
            piece[:, where] = matrix[start : start + step]
            if (gaps := np.isnan(piece)).any():
                unknown[start : start + step, sources] = gaps & complete
            self.scaling.apply(piece)
            scaled[start : start + step] = piece
        return encoded, unknown


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
