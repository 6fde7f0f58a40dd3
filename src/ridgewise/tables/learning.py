"""Learning an encoding from training rows, and encoding those same rows without their own targets."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ridgewise.tables.categories import match_levels
from ridgewise.tables.columns import ignored, learn_column
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.numbers import Scaling
from ridgewise.tables.table import Table
from ridgewise.tables.target_encoding import TargetMeans, Training


@dataclass(frozen=True)
class LearnedEncoding:
    """An encoding, with the training targets behind each input column that it encodes by their means."""

    encoding: Encoding
    means: dict[int, TargetMeans]

    @classmethod
    def of_rows(cls, rows: DistinctRows, seed: int, level_codes: bool = False) -> Self:
        """Learn from the merged rows of a table."""
        weights = rows.weights / rows.weights.max()
        training = Training(rows.Y, weights / weights.mean(), rows.counts, rows.units, rows.moments, seed)
        return cls.of(rows.table, training, level_codes)

    @classmethod
    def of(cls, table: Table, training: Training, level_codes: bool = False) -> Self:
        """Decide how to read each column."""
        flags_seen: set[bytes] = set()
        learned = [
            learn_column(table.column(index), table.name(index), training, flags_seen, table.named)
            for index in range(len(table.labels))
        ]
        if any(lesson.column.kind != "ignored" and not lesson.looks_like_identifier for lesson in learned):
            learned = [
                ignored(lesson.column.name, "identifier, by its name and distinct whole numbers")
                if lesson.looks_like_identifier
                else lesson
                for lesson in learned
            ]
        spreads = [lesson.spread for lesson in learned if lesson.spread]
        scaling = Scaling(
            centre=np.array([spread.centre for spread in spreads]),
            scale=np.array([spread.scale for spread in spreads]),
            knee=np.array([spread.knee for spread in spreads]),
        )
        encoding = Encoding([lesson.column for lesson in learned], scaling, table.named, level_codes)
        return cls(encoding, {index: lesson.means for index, lesson in enumerate(learned) if lesson.means})

    def taught_by(self, rows: np.ndarray) -> Self:
        """The same columns, with mean targets from only some of the training rows."""
        means = {index: each.taught_by(rows) for index, each in self.means.items()}
        columns = list(self.encoding.columns)
        for index, each in means.items():
            columns[index] = replace(columns[index], vectors=np.pad(each.vectors, ((0, 1), (0, 0))))
        return replace(self, encoding=replace(self.encoding, columns=columns), means=means)

    def cross_fitted(self, encoded: np.ndarray) -> np.ndarray:
        """The training rows, given in any encoding of these columns, none encoded from its own unit."""
        encoded = encoded.copy() if self.means else encoded
        for index, means in self.means.items():
            encoded[:, self.encoding.means_of(index)] = means.cross_fitted
        return encoded

    def overwrite_means(
        self, encoded: np.ndarray, table: Table, units: np.ndarray, moments: np.ndarray | None
    ) -> None:
        """Give more rows of the training table means from other units and earlier moments alone."""
        for index, means in self.means.items():
            codes = match_levels(table.column(index), self.encoding.columns[index].levels).astype(np.intp)
            encoded[:, self.encoding.means_of(index)] = means.encode(codes, units, moments)
