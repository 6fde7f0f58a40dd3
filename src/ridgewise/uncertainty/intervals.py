"""Split-conformal intervals, whose ends are a quantile times a spread from the prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.solvers.local import krige

NEIGHBOURS = 24
_TELLING_ROWS = 100


def surroundings(
    test: KernelOperator, neighbours: np.ndarray, near: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """(points, 1 + outputs): how sparse the training rows are near each point, then how rough each output.

    Sparseness is the posterior variance given the nearest rows, and roughness the amplitude that
    a Gaussian process would infer from their targets, which are `near`: (points, neighbours, outputs).
    """
    near = near - near.mean(axis=1, keepdims=True)
    kriging = krige(test, neighbours, noise, near)
    return np.column_stack([kriging.variance, np.abs((near * kriging.solved).mean(axis=1))])


def conformal_scores(errors: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Each error, actual less predicted, over the spread on its own side."""
    return np.maximum(-errors / spreads[0], errors / spreads[1])


def independent_rows(scores: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each output, how many independent rows these are worth, given that those of a unit are alike."""
    rows = len(scores)
    codes = np.unique(units, return_inverse=True)[1]
    sizes = np.bincount(codes)
    if len(sizes) == rows:
        return np.full(scores.shape[1], rows)
    ranks = np.argsort(np.argsort(scores, axis=0), axis=0) - (rows - 1) / 2
    between = np.array([(np.bincount(codes, column) ** 2).sum() for column in ranks.T])
    return np.clip(rows * (ranks**2).sum(axis=0) / np.maximum(between, 1e-300), len(sizes), rows)


@dataclass(frozen=True)
class Scores:
    """Held-out errors over their spreads, sorted by output, with the share of rows at or below each."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, independent: np.ndarray) -> Self:
        """The new point counts as one more of the `independent` rows, which makes coverage hold for few."""
        rows = len(scores)
        shares = np.arange(1, rows + 1)[:, None] / (rows + rows / independent)
        # A few groups cannot vouch for a high level, but their worst row is a better answer than none.
        shares[-1] = rows / (rows + 1)
        return cls(np.sort(scores, axis=0), shares)

    def at_least(self, others: np.ndarray) -> Self:
        """With no quantile below that of these scores and the `others` together, each set counting half."""
        both = np.vstack([self.values, others])
        weights = np.repeat([len(others), len(self.values)], [len(self.values), len(others)])
        pooled = np.quantile(both, self.shares[:, 0], axis=0, weights=weights, method="inverted_cdf")
        return type(self)(np.maximum(self.values, pooled), self.shares)

    def refreshed(self, newer: np.ndarray, independent: np.ndarray) -> Self:
        """With `newer` scores too. They say more about the next rows, so enough of them count for half."""
        old, new = len(self.values), len(newer)
        share = np.maximum(new / (old + new), np.minimum(0.5, independent / (2 * _TELLING_ROWS)))
        both, weights = (
            np.vstack([self.values, newer]),
            np.repeat([(1 - share) / old, share / new], [old, new], axis=0),
        )
        order = np.argsort(both, axis=0, kind="stable")
        # As many equal rows would be worth this, and the new point counts as one more of them.
        worth = 1 / ((1 - share) ** 2 / old + share**2 / independent)
        shares = np.take_along_axis(weights, order, axis=0).cumsum(axis=0) * worth / (worth + 1)
        shares[-1] = np.maximum(shares[-1], self.shares[-1])
        return type(self)(np.take_along_axis(both, order, axis=0), shares)

    def quantile(self, level: float) -> np.ndarray:
        """inf, if there are too few rows to vouch for this level."""
        enough = self.shares >= level - 1e-12
        return np.where(enough, self.values, np.inf).min(axis=0)
