"""Newton steps for several classes, each of which takes its curvature from a sample of the rows.

Most rows are all but flat in any one class. A row is drawn with a chance that follows its curvature, and
counts for as much more as that chance is small. So the factors are small, and the Hessian is unbiased.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.engines.cholesky import Cholesky

# A row's leverage is at most its curvature times its variance. It is drawn with this many times that chance.
_OVERSAMPLING = 2.0
# A factor of this many times `rows ** (2 / 3)` costs as much as a few steps' products.
_SIZE = 7.5


def most_sampled(rows: int) -> int:
    """How many rows a class draws on average, at most."""
    return int(_SIZE * rows ** (2 / 3))


@dataclass(frozen=True)
class _Sample:
    """One class's rows, their inverse curvature, and the factor of their kernel matrix plus that noise."""

    rows: np.ndarray
    noise: np.ndarray
    factor: Cholesky

    @classmethod
    def of(
        cls, operator: KernelOperator, curvature: np.ndarray, variance: np.ndarray, draws: np.ndarray
    ) -> Self:
        chances = _OVERSAMPLING * curvature * variance
        while chances.clip(max=1).sum() > most_sampled(len(chances)):
            chances *= 0.9
        # The likeliest row is taken for sure, so that no sample is empty.
        chances[chances.argmax()] = 1
        rows = np.flatnonzero(draws < chances)
        noise = chances[rows].clip(max=1) / curvature[rows]

        def tile(down: slice, across: slice) -> np.ndarray:
            return operator.tile(rows[down], rows[across])

        return cls(rows, noise, Cholesky(operator.engine, len(rows), tile, noise, operator.dtype))


class SampledSteps:
    """Solves `(I + D K) a = wanted` for each class, where the diagonal D is zero outside its sample.

    `curvature` is (rows, classes). Raises `LinAlgError` if the operator's precision is too low for a factor.
    """

    def __init__(self, operator: KernelOperator, curvature: np.ndarray, variance: np.ndarray) -> None:
        self.operator = operator
        draws = np.random.default_rng(0).random(len(curvature))
        self.samples = [_Sample.of(operator, column, variance, draws) for column in curvature.T]

    def __call__(self, wanted: np.ndarray) -> np.ndarray:
        coefficients = wanted.copy()
        for output, sample in enumerate(self.samples):
            coefficients[sample.rows, output] = 0
        from_others = self.operator.product(coefficients)
        for output, sample in enumerate(self.samples):
            side = sample.noise * wanted[sample.rows, output] - from_others[sample.rows, output]
            coefficients[sample.rows, output] = sample.factor.solve(side[:, None])[:, 0]
        return coefficients
