"""Split-conformal intervals, `prediction +- quantile * spread`, whose spread follows the data nearby."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.solvers.local import krige

NEIGHBOURS = 24
# A few dozen errors cannot choose among many spreads.
_FEWEST_ERRORS = 100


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


@dataclass(frozen=True)
class Spread:
    """`sqrt((sparseness + ridge) ^ sparse_power * (roughness + floor) ^ rough_power)`, by output."""

    ridge: float
    sparse_power: np.ndarray
    rough_power: np.ndarray
    floor: np.ndarray

    @classmethod
    def usual(cls, nearby: np.ndarray, ridge: float) -> Self:
        """The spread to assume where errors are too few to choose one."""
        typical = _typical_roughness(nearby)
        return cls(ridge, np.ones(len(typical)), np.full(len(typical), 0.33), 0.3 * typical)

    @classmethod
    def fitted(cls, nearby: np.ndarray, errors: np.ndarray, ridge: float) -> Self:
        """The likeliest of a grid of spreads, if errors follow a Laplace law."""
        if len(errors) < _FEWEST_ERRORS:
            return cls.usual(nearby, ridge)
        outputs, typical = errors.shape[1], _typical_roughness(nearby)
        # The power of sparseness never falls to zero.
        choices = np.array(list(product((0.5, 1, 1.5), (0, 0.33, 0.66, 1), (0.003, 0.03, 0.3))))

        def misfit(choice: np.ndarray) -> np.ndarray:
            spread = cls(ridge, choice[:1], choice[1:2], choice[2] * typical)(nearby)
            return np.log((np.abs(errors) / spread).mean(axis=0) + 1e-300) + np.log(spread).mean(axis=0)

        best = choices[np.argmin([misfit(choice) for choice in choices], axis=0).reshape(outputs)]
        return cls(ridge, best[:, 0], best[:, 1], best[:, 2] * typical)

    def __call__(self, nearby: np.ndarray) -> np.ndarray:
        sparse, rough = nearby[:, :1] + self.ridge, nearby[:, 1:] + self.floor
        return np.sqrt(sparse**self.sparse_power * rough**self.rough_power)


def _typical_roughness(nearby: np.ndarray) -> np.ndarray:
    return nearby[:, 1:].mean(axis=0) + 1e-12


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

    def quantile(self, level: float) -> np.ndarray:
        """inf, if there are too few rows to vouch for this level."""
        enough = self.shares >= level - 1e-12
        return np.where(enough, self.values, np.inf).min(axis=0)
