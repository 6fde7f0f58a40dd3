"""The Gaussian-process posterior, whose covariance is `k(z, z') - k_z' inv(K + noise) k_z'`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ridgewise.engines import KernelOperator, Weights
from ridgewise.engines.cholesky import Cholesky, gram
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.operator import ALL, TILE_ROWS, Index, spans
from ridgewise.engines.stored import triangle_bytes
from ridgewise.solvers.direct import shifted_factor
from ridgewise.solvers.exact import ExactSolver, Method
from ridgewise.solvers.local import krige, nearest_columns
from ridgewise.solvers.problem import RidgeSystem, Solution, column_dots
from ridgewise.solvers.spectrum import Spectrum, multiply
from ridgewise.uncertainty.slopes import prior_slopes

# Fewer rows can only leave more variance, so any subset of them gives an upper bound.
_NEIGHBOURS, _SUBSET = 100, 2000
# An iterated variance is too large by at most this share.
_SOLVED_EXCESS = 1e-3
# Iterating for one point costs about as much as this many of a factor's rows.
_ROWS_PER_POINT = 150
_SOLVED_AT_ONCE = 128


class Posterior(ABC):
    """A process given its training rows. `test` is the operator from new points to the model's points."""

    @abstractmethod
    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        """Each new point's variance, from its `prior` one."""

    @abstractmethod
    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        """The new points' covariance matrix, from their `prior` one."""

    @abstractmethod
    def variance_slopes(self, test: KernelOperator) -> np.ndarray:
        """The slopes of `variance` in the new points: (points, features)."""


class QuadraticPosterior(Posterior):
    """One whose variance is the prior less a quadratic form in a point's kernel values."""

    @abstractmethod
    def weights(self, test: KernelOperator) -> np.ndarray:
        """U, shaped like `test`, such that a variance changes by `d prior - 2 U[i] . d test[i]`."""

    def variance_slopes(self, test: KernelOperator) -> np.ndarray:
        return -2 * test.row_slopes(Weights(self.weights(test))) + prior_slopes(test)


def above_rounding(variance: np.ndarray, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
    """What cancels below rounding is unknown, not zero."""
    return np.maximum(variance, test.rounding * prior)


@dataclass(frozen=True)
class FactorPosterior(QuadraticPosterior):
    """Exact, by the Cholesky factor of `K + noise`."""

    factor: Cholesky

    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        return exact_variance(test, prior, self.factor)

    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        whitened = test.block()
        test.engine.each(lambda rows: self.factor.whiten(whitened[rows]), spans(len(prior), TILE_ROWS))
        return prior - gram(test.engine, whitened.T)

    def weights(self, test: KernelOperator) -> np.ndarray:
        return self.factor.solve(test.block().T).T


@dataclass(frozen=True)
class SpectralPosterior(QuadraticPosterior):
    """Exact, by a decomposition that other ridges share."""

    spectrum: Spectrum
    alpha: float

    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        return spectral_variances(self.spectrum, np.array([self.alpha]), test, prior)[:, 0]

    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        projected = self.spectrum.project(self.spectrum.root * test.block().T)
        return prior - gram(test.engine, projected / np.sqrt(self.spectrum.values + self.alpha)[:, None])

    def weights(self, test: KernelOperator) -> np.ndarray:
        return self.spectrum.solve(test.block().T, np.array([self.alpha])).T


def spectral_variances(
    spectrum: Spectrum, alpha: np.ndarray, test: KernelOperator, prior: np.ndarray
) -> np.ndarray:
    """(points, ridges), at little more than the cost of one ridge."""
    gains = spectrum.gains(alpha)

    def explained(rows: slice) -> np.ndarray:
        return ((test.tile(rows, ALL) * spectrum.root.T) @ spectrum.vectors) ** 2 @ gains

    left = prior[:, None] - np.vstack(list(test.engine.map(explained, spans(len(prior), TILE_ROWS))))
    return above_rounding(left, test, prior[:, None])


class SolvedPosterior(QuadraticPosterior):
    """Exact on many rows: it iterates for a few points, and factors the matrix once that is cheaper."""

    def __init__(self, system: RidgeSystem) -> None:
        self.system = system
        self._factored: FactorPosterior | None = None
        self._points_solved = 0

    def _direct(self, test: KernelOperator) -> FactorPosterior | None:
        rows, engine = len(self.system.noise), test.engine
        self._points_solved += test.shape[0]
        pays = self._points_solved * _ROWS_PER_POINT > rows
        size = triangle_bytes(rows)
        if self._factored is None and pays and engine.affords(size) and engine.fits(size):
            self._factored = FactorPosterior(shifted_factor(self.system))
        return self._factored

    @cached_property
    def _solver(self) -> ExactSolver:
        return ExactSolver(self.system, _SOLVED_AT_ONCE, Method("iterative"))

    def _solve(self, links: np.ndarray) -> Solution:
        """For `links`, which is (rows, points). A variance's excess is at most its squared residual size."""
        prior = np.maximum((links**2 / (self.system.amplitude**2 + 1e-300)).max(axis=0), 1e-300)
        # No variance is lower than it would be if all else about the function were known.
        least = prior / (1 + self.system.norm(links) ** 2 / prior)
        return self._solver.solve(links, np.sqrt(_SOLVED_EXCESS * least))

    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        if direct := self._direct(test):
            return direct.variance(test, prior)
        left = prior.copy()
        for rows in spans(len(prior), _SOLVED_AT_ONCE):
            links = test.block(rows).T
            solution = self._solve(links)
            left[rows] -= column_dots(solution.coefficients, links + solution.residual)
        return above_rounding(left, test, prior)

    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        if direct := self._direct(test):
            return direct.covariance(test, prior)
        links = test.block().T
        solutions = [self._solve(links[:, part]) for part in spans(len(prior), _SOLVED_AT_ONCE)]
        weights = np.hstack([each.coefficients for each in solutions])
        residual = np.hstack([each.residual for each in solutions])
        # The covariance of these weights' errors: semidefinite, and wrong only to second order.
        return prior - multiply(test.engine, links.T, weights) - multiply(test.engine, weights.T, residual)

    def weights(self, test: KernelOperator) -> np.ndarray:
        if direct := self._direct(test):
            return direct.weights(test)
        return self._solve(test.block().T).coefficients.T


def exact_variance(
    test: KernelOperator, prior: np.ndarray, factor: Cholesky, columns: Index = ALL
) -> np.ndarray:
    """`factor` is of `K + noise` on the training rows `columns`."""

    def explained(rows: slice) -> np.ndarray:
        whitened = factor.whiten(np.ascontiguousarray(test.tile(rows, columns)))
        return np.vecdot(whitened, whitened)

    left = prior - np.concatenate(list(test.engine.map(explained, spans(len(prior), TILE_ROWS))))
    return above_rounding(left, test, prior)


def variance_bound(
    train: KernelOperator,
    test: KernelOperator,
    prior: np.ndarray,
    noise: np.ndarray,
    search: NeighbourSearch | None,
) -> np.ndarray:
    """The variance given each point's nearest rows, or given a spread of rows if nothing is near."""
    if search is not None:
        return krige(test, nearest_columns(test, _NEIGHBOURS, search), noise).variance
    rows = np.arange(0, len(noise), len(noise) // _SUBSET + 1)
    # More noise also only adds variance, and it keeps the factorisation from failing.
    floor = len(rows) * train.rounding * train.diagonal()[rows]
    return exact_variance(
        test, prior, Cholesky.of(train.engine, train.block(rows, rows), noise[rows] + floor), rows
    )
