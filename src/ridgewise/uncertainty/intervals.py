"""Split-conformal intervals, `prediction +- quantile * spread`, whose spread follows the data nearby."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.solvers.local import krige

NEIGHBOURS = 24


def surroundings(
    test: KernelOperator, neighbours: np.ndarray, Y: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """(points, 1 + outputs): how sparse the training rows are near each point, then how rough each output.

    Sparseness is the posterior variance given the nearest rows, and roughness the amplitude that
    a Gaussian process would infer from them.
    """
    near = Y[neighbours]
    near -= near.mean(axis=1, keepdims=True)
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
    def fitted(cls, nearby: np.ndarray, errors: np.ndarray, ridge: float) -> Self:
        """The likeliest of a grid of spreads, if errors follow a Laplace law."""
        outputs = errors.shape[1]
        typical = nearby[:, 1:].mean(axis=0) + 1e-12
        # A few dozen errors cannot choose among many. The power of sparseness never falls to zero.
        grid = (
            product((0.5, 1, 1.5), (0, 0.33, 0.66, 1), (0.003, 0.03, 0.3))
            if len(errors) >= 100
            else [(1, 0.33, 0.3)]
        )
        choices = np.array(list(grid))

        def misfit(choice: np.ndarray) -> np.ndarray:
            spread = cls(ridge, choice[:1], choice[1:2], choice[2] * typical)(nearby)
            return np.log((np.abs(errors) / spread).mean(axis=0) + 1e-300) + np.log(spread).mean(axis=0)

        best = choices[np.argmin([misfit(choice) for choice in choices], axis=0).reshape(outputs)]
        return cls(ridge, best[:, 0], best[:, 1], best[:, 2] * typical)

    def __call__(self, nearby: np.ndarray) -> np.ndarray:
        sparse, rough = nearby[:, :1] + self.ridge, nearby[:, 1:] + self.floor
        return np.sqrt(sparse**self.sparse_power * rough**self.rough_power)


@dataclass(frozen=True)
class Scores:
    """Held-out errors over their spreads, sorted by output, with the share of weight at or below each."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, weights: np.ndarray) -> Self:
        order = np.argsort(scores, axis=0)
        # The new point counts as one more row, which is what makes the coverage hold for few rows.
        total = weights.sum() + weights.mean()
        return cls(np.take_along_axis(scores, order, axis=0), np.cumsum(weights[order], axis=0) / total)

    def quantile(self, level: float) -> np.ndarray:
        """inf, if there are too few rows to vouch for this level."""
        enough = self.shares >= level - 1e-12
        return np.where(enough, self.values, np.inf).min(axis=0)
