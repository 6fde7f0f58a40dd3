"""Many-level categories as shrunken target means, with no row encoded from its own target.

scikit-learn's TargetEncoder takes neither weights, several numeric outputs nor an order in time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

_FOLDS = 10
_MAX_WIDTH = 4
# The unit of a row that has nothing to do with any training row.
UNRELATED = -1


@dataclass(frozen=True)
class Training:
    """The rows being fitted. `weights` are positive with mean 1, and each row stands for `counts` rows.

    Rows with the same code in `units` never learn from each other. With `moments`, a row learns only
    from rows of an earlier one.
    """

    y: np.ndarray | None
    weights: np.ndarray
    counts: np.ndarray
    units: np.ndarray
    moments: np.ndarray | None
    seed: int

    @cached_property
    def fold_of_unit(self) -> np.ndarray:
        """With a last entry for `UNRELATED`, whose fold has no rows."""
        return np.append(np.random.default_rng(self.seed).permutation(self.units.max() + 1) % _FOLDS, _FOLDS)

    @cached_property
    def distinct_moments(self) -> np.ndarray:
        """In order."""
        assert self.moments is not None
        return np.unique(self.moments)


@dataclass(frozen=True)
class TargetMeans:
    """The means of one column's levels. `codes` are the training rows' levels.

    `terms` holds each row's weighted targets and, last, its weight, so one sum gives a mean's numerator
    and denominator. `prior_rows` is the shrinkage, and `scale` what gives the result unit spread.
    """

    training: Training
    codes: np.ndarray
    terms: np.ndarray
    prior_rows: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, training: Training) -> Self:
        """Learn from all the rows. The result may have no columns."""
        assert training.y is not None
        weights = training.weights
        y = _main_directions(standardised(training.y, weights), codes, weights)
        means = cls._learned(training, codes, y, weights)
        # Nothing is left when, for one, each level belongs to a single group.
        useful = np.abs(means.cross_fitted * means.scale).max(axis=0) > 1e-8
        return means if useful.all() else cls._learned(training, codes, y[:, useful], weights)

    def taught_by(self, rows: np.ndarray) -> Self:
        """The same columns, with no trace of the targets of any other rows."""
        weights = np.zeros(len(self.codes))
        weights[rows] = self.training.weights[rows] / self.training.weights[rows].mean()
        y = self.terms[:, :-1] / self.terms[:, -1:]
        y = y - np.average(y, axis=0, weights=weights)
        return self._learned(self.training, self.codes, y, weights)

    @classmethod
    def _learned(cls, training: Training, codes: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Self:
        terms = np.column_stack([y * weights[:, None], weights])
        totals = _sum_by(codes, terms)
        unscaled = cls(training, codes, terms, _prior_rows(y, codes, weights, totals), np.ones(y.shape[1]))
        energy = np.maximum(totals[:, -1] @ unscaled.vectors**2, weights @ unscaled.cross_fitted**2)
        return replace(unscaled, scale=np.maximum(np.sqrt(energy / weights.sum()), 1e-8))

    @property
    def vectors(self) -> np.ndarray:
        """(levels, width): what a new row of each level gets."""
        totals = _sum_by(self.codes, self.terms)
        return self._effect(totals, totals.sum(axis=0))

    @cached_property
    def cross_fitted(self) -> np.ndarray:
        """(rows, width): what the training rows get. One that does not teach is treated as new."""
        units = np.where(self.terms[:, -1] > 0, self.training.units, UNRELATED)
        return self.encode(self.codes, units, self.training.moments)

    def encode(self, codes: np.ndarray, units: np.ndarray, moments: np.ndarray | None) -> np.ndarray:
        """Any rows, each from training rows of other units and earlier moments. A new level gets zero."""
        levels = int(self.codes.max()) + 2
        if moments is None:
            return self._effect(*self._other_folds(codes, units, levels))
        return self._effect(*self._earlier_rows(codes, units, moments, levels))

    def _effect(self, level: np.ndarray, overall: np.ndarray) -> np.ndarray:
        mean = overall[..., :-1] / np.maximum(overall[..., -1:], 1e-12)
        return (level[:, :-1] - level[:, -1:] * mean) / (level[:, -1:] + self.prior_rows) / self.scale

    def _other_folds(
        self, codes: np.ndarray, units: np.ndarray, levels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, sums over the other folds: of its level, and of all levels."""
        fold_of_unit = self.training.fold_of_unit
        cells = fold_of_unit[self.training.units] * levels + self.codes
        sums = _sum_by(cells, self.terms, (_FOLDS + 1) * levels).reshape(_FOLDS + 1, levels, -1)
        others = sums.sum(axis=0) - sums
        folds = fold_of_unit[units]
        return others[folds, codes], others.sum(axis=1)[folds]

    def _earlier_rows(
        self, codes: np.ndarray, units: np.ndarray, moments: np.ndarray, levels: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each row, sums over the earlier rows of other units: of its level, and of all levels."""
        training = self.training
        assert training.moments is not None
        span = len(training.distinct_moments) + 1
        taught_at = np.searchsorted(training.distinct_moments, training.moments)
        asked_at = np.searchsorted(training.distinct_moments, moments)

        def sum_before(taught_keys: np.ndarray, asked_keys: np.ndarray) -> np.ndarray:
            stamps = taught_keys.astype(np.int64) * span + taught_at
            order = np.argsort(stamps, kind="stable")
            running = np.cumsum(np.pad(self.terms[order], ((1, 0), (0, 0))), axis=0)
            starts = asked_keys.astype(np.int64) * span
            first, last = np.searchsorted(stamps[order], [starts, starts + asked_at])
            return running[last] - running[first]

        level = sum_before(self.codes, codes)
        overall = sum_before(np.zeros_like(self.codes), np.zeros_like(codes))
        level -= sum_before(training.units * levels + self.codes, units * levels + codes)
        overall -= sum_before(training.units, units)
        # What the subtractions leave of an empty sum is rounding.
        level[level[:, -1] < 1e-6] = 0
        return level, overall


def standardised(y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The outputs that vary, with zero mean and unit spread."""
    y = y[:, y.max(axis=0) > y.min(axis=0)]
    y = y / np.abs(y).max(axis=0)
    y = y - np.average(y, axis=0, weights=weights) if y.size else y
    return y / np.sqrt(weights @ y**2 / weights.sum())


def _main_directions(y: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Project many outputs on the few directions in which the levels differ most."""
    if y.shape[1] < 2:
        return y
    sums = _sum_by(codes, y * weights[:, None]) / np.sqrt(np.bincount(codes, weights) + 1)[:, None]
    _, strengths, directions = np.linalg.svd(sums, full_matrices=False)
    directions = directions[strengths > 1e-6 * strengths[0]][:_MAX_WIDTH]
    # A fixed sign, so that rounding cannot flip a column.
    return y @ (directions.T * np.where(directions[:, 0] < 0, -1, 1))


def _prior_rows(y: np.ndarray, codes: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Variance within levels over variance between them: the rows' worth of shrinkage that is best."""
    sizes = totals[:, -1]
    rows, levels = np.count_nonzero(weights), np.count_nonzero(sizes)
    means = totals[:, :-1] / np.where(sizes > 0, sizes, 1)[:, None]
    within = weights @ (y - means[codes]) ** 2 / max(rows - levels, 1)
    between = (sizes @ means**2 - (levels - 1) * within) / rows
    return np.clip(within / np.maximum(between, 1e-12), 0.1, 100.0)


def _sum_by(codes: np.ndarray, terms: np.ndarray, size: int = 0) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column, minlength=size) for column in terms.T])
