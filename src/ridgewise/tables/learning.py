"""Learning an encoding from training rows, and encoding those same rows without their own targets."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ridgewise.tables.columns import Learned, learn_column, learn_terms
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.encoding import Encoding
from ridgewise.tables.numbers import Scaling
from ridgewise.tables.table import Table
from ridgewise.tables.target_encoding import TargetMeans, Training
from ridgewise.tables.target_scores import TargetScores


@dataclass(frozen=True)
class LearnedEncoding:
    """An encoding, with the training targets behind each input column that it encodes from them."""

    encoding: Encoding
    means: dict[int, TargetMeans | TargetScores]

    @classmethod
    def of_rows(cls, rows: DistinctRows, seed: int, level_codes: bool = False) -> Self:
        """Learn from the merged rows of a table."""
        weights = rows.weights / rows.weights.max()
        training = Training(rows.Y, weights / weights.mean(), rows.counts, rows.units, rows.moments, seed)
        return cls.of(rows.table, training, level_codes)

    @classmethod
    def of(cls, table: Table, training: Training, level_codes: bool = False) -> Self:
        """Decide how to read each column."""
        table = table.parsed()
        flags_seen: set[bytes] = set()
        learned = [
            learn_column(table.column(index), name, table.reading(index), training, flags_seen, table.named)
            for index, name in enumerate(table.names)
        ]
        if any(lesson.terms for lesson in learned):
            # Terms are fitted to what the plain columns leave unexplained.
            plain = [
                Learned(each.column.ignored(""))
                if each.terms or each.means or each.looks_like_identifier
                else each
                for each in learned
            ]
            others = cls._assembled(plain, table, level_codes).encoding.transform(table)
            learned = [
                learn_terms(table.column(index), lesson, training, others) if lesson.terms else lesson
                for index, lesson in enumerate(learned)
            ]
        if any(lesson.column.kind != "ignored" and not lesson.looks_like_identifier for lesson in learned):
            learned = [
                Learned(lesson.column.ignored("identifier or row number, by its name and whole numbers"))
                if lesson.looks_like_identifier
                else lesson
                for lesson in learned
            ]
        return cls._assembled(learned, table, level_codes)

    @classmethod
    def _assembled(cls, learned: list[Learned], table: Table, level_codes: bool) -> Self:
        spreads = [lesson.spread for lesson in learned if lesson.spread]
        scaling = Scaling(
            centre=np.array([spread.centre for spread in spreads]),
            scale=np.array([spread.scale for spread in spreads]),
            knee=np.array([spread.knee for spread in spreads]),
        )
        columns = [lesson.column for lesson in learned]
        numbered = table.is_frame and not table.named
        encoding = Encoding(columns, scaling, table.named, level_codes, numbered, table.layout)
        return cls(encoding, {index: lesson.means for index, lesson in enumerate(learned) if lesson.means})

    def taught_by(self, rows: np.ndarray) -> Self:
        """The same columns, with mean targets from only some of the training rows."""
        means = {index: each.taught_by(rows) for index, each in self.means.items()}
        columns = list(self.encoding.columns)
        for index, each in means.items():
            if isinstance(each, TargetScores):
                columns[index] = replace(columns[index], reduction=each.reduction)
            else:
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
        for index, values in self.encoding.parse(table, list(self.means)).items():
            means = self.means[index]
            rows = values if isinstance(means, TargetScores) else self.encoding.columns[index].codes(values)
            encoded[:, self.encoding.means_of(index)] = means.encode(rows, units, moments)
