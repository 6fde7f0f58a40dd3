"""The rows that the pipeline holds in memory: merged, encoded, and ready to be split."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ridgewise.auto.settings import Settings
from ridgewise.auto.splits import Validation
from ridgewise.auto.targets import Targets
from ridgewise.checks import checked_weights
from ridgewise.tables.batch import Batch
from ridgewise.tables.distinct import DistinctRows
from ridgewise.tables.learning import LearnedEncoding
from ridgewise.tables.table import Table

log = logging.getLogger("ridgewise")


@dataclass(frozen=True)
class Sample:
    """`X` is `rows`, encoded. Validation sees only the `leaders`: the first of each set of copies.

    Plans, and the properties here, count those alone.
    """

    targets: Targets
    validation: Validation
    rows: DistinctRows
    learned: LearnedEncoding
    X: np.ndarray
    leaders: np.ndarray
    # Each leader's own target, where the merged row has the mean of its copies'.
    actual: np.ndarray

    @classmethod
    def of(cls, batch: Batch, settings: Settings) -> Self:
        """Check the arguments of a fit, find copies, and encode."""
        targets, Y = Targets.of(batch.y, settings.classifies)
        table = Table.of(batch.X)
        weights = checked_weights(batch.sample_weight, len(Y))
        labels = Y.argmax(axis=1) if settings.classifies else targets.shaped(Y)
        validation = Validation.of(settings.cv, batch, labels)
        log.info("Encoding the table")
        rows = DistinctRows.of(table, Y, weights, batch.groups, validation.moments)
        learned = LearnedEncoding.of_rows(rows, settings.seed)
        X = learned.cross_fitted(learned.encoding.transform(rows.table))
        leaders = np.unique(rows.copy_of, return_index=True)[1]
        return cls(targets, validation, rows, learned, X, leaders, Y[rows.origin[leaders]])

    def __len__(self) -> int:
        return len(self.leaders)

    def of_leaders(self, by_row: np.ndarray) -> np.ndarray:
        """The leaders' entries of an array, which is not copied if all rows lead."""
        return by_row if len(self) == len(by_row) else by_row[self.leaders]

    @cached_property
    def weights(self) -> np.ndarray:
        """Each leader's, with its copies'."""
        return np.bincount(self.rows.copy_of, self.rows.weights)

    @cached_property
    def usual_weight(self) -> float:
        """The mean weight, unless a few huge ones would make it far larger than the rest."""
        middle = np.median(self.weights)
        return float(middle * np.minimum(self.weights / middle, 1000).mean())

    @property
    def units(self) -> np.ndarray:
        """Codes that are equal for rows of one group."""
        return self.of_leaders(self.rows.units)

    @property
    def origin(self) -> np.ndarray:
        """Positions in the user's table."""
        return self.of_leaders(self.rows.origin)

    def with_copies(self, chosen: np.ndarray) -> np.ndarray:
        """The positions in `rows` of some leaders and of their copies."""
        return np.flatnonzero(np.isin(self.rows.copy_of, chosen))

    def taught_by(self, chosen: np.ndarray) -> np.ndarray:
        """The leaders, encoded with no trace of any targets but those of the `chosen`."""
        return self.of_leaders(self.learned.taught_by(self.with_copies(chosen)).cross_fitted(self.X))
