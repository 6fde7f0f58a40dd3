"""The choice of how to compute a posterior: the cheapest way that proves accurate on held-out rows."""

import logging
from dataclasses import replace

import numpy as np

from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.engines.stored import triangle_bytes
from ridgewise.solvers.direct import shifted_factor
from ridgewise.solvers.problem import RidgeSystem, column_dots
from ridgewise.uncertainty.calibrated import CalibratedPosterior
from ridgewise.uncertainty.full_scale import Decomposition, FullScalePosterior
from ridgewise.uncertainty.posterior import FactorPosterior, Posterior, SolvedPosterior

log = logging.getLogger("ridgewise")

# Up to this many rows a factor is about as quick as an approximation.
_FACTOR_ROWS = 6000
# Past this many rows, scoring them all for each point costs more than the rest, and distance stands in.
_SCORED_ROWS = 100_000
# Each rank, with the neighbours to try at it. More of either would cost as much as the next rank does.
_LADDER = ((320, (32, 64, 128)), (1000, (32, 64, 128)), (2400, (32, 64, 128, 256)))
# Past this share of the rows, a rank costs about as much as a factor.
_RANK_SHARE = 1 / 6
# Once less than this share of a smooth kernel is left, more rank is cheaper than neighbours and their check.
_NEARLY_SPANNED, _SPANNING_RANK = 0.02, 1600
# The neighbours of the first guess at a probe's variance, and of the last word on it without a solve.
_GUESSING, _DECIDING = 128, 512
_PROBES = 40
# The root mean square of the relative error in the probes' stds that is accepted, and the largest.
_ACCEPTED, _WORST = 0.015, 0.04
# Calibration may change the probes' stds by this share, and the log of any variance over its prior too.
_MOST_CALIBRATION = 0.3
# A probe's true variance is settled once an iteration lowers it by less than this share.
_SETTLED, _MOST_ITERATIONS = 3e-3, 30
# Below this share of the prior, a variance is lost in the rounding of float32 products.
_SINGLE_PRECISION_VARIANCE = 1e-4
_MOST_BYTES = 2e9


def condition(system: RidgeSystem, search: NeighbourSearch | None, can_solve: bool = True) -> Posterior:
    """The posterior of a positive semidefinite kernel, whose stds are within about 5% of the exact ones.

    1. A Cholesky factor, if the rows are few.
    2. The full-scale approximation, at the least rank and neighbours that give some held-out rows their
       true variances, after a calibration by one number.
    3. Exact solves.

    If the rows are too many for any product with K (`can_solve` is false), the most neighbours stand in
    for the truth, and the approximation is always taken.
    """
    engine, rows = system.operator.engine, len(system.noise)
    few = rows <= _FACTOR_ROWS and engine.affords(triangle_bytes(rows))
    if few or rows <= 2 * _DECIDING:
        return FactorPosterior(shifted_factor(system))
    floor = system.operator.rounding * system.amplitude[:, 0] ** 2 + np.finfo(np.float64).tiny ** 0.5
    system = RidgeSystem(system.operator, np.maximum(system.noise, floor))
    rng = np.random.default_rng(0)
    held_out = rng.choice(rows, _PROBES, replace=False)
    # The factor is held twice for a moment.
    most = max(int(min(engine.budget() / 2, _MOST_BYTES) / (20 * rows)), 16)
    most = min(most, max(int(_RANK_SHARE * rows), _LADDER[0][0]))
    by_distance = search if rows > _SCORED_ROWS else None
    truth: np.ndarray | None = None
    reached = 0
    for rank, counts in _LADDER:
        if rank <= reached:
            continue
        parts = Decomposition.of(system, min(rank, most), held_out, rng)
        left = parts.leftover.sum() / ((system.amplitude**2).sum() + np.finfo(np.float64).tiny)
        decays = system.operator.smoothness == np.inf and left < _NEARLY_SPANNED
        if decays and rank < min(_SPANNING_RANK, most) and not parts.low_rank_suffices:
            rank = _SPANNING_RANK
            parts = Decomposition.of(system, min(rank, most), held_out, rng)
        reached = rank
        if parts.low_rank_suffices:
            return FullScalePosterior(parts, parts.core(holding_out=False), 0)
        last = rank >= min(most, _LADDER[-1][0]) or len(parts.pivots) < rank
        probes = _Probes(parts)
        if not can_solve:
            truth = probes.variances(_DECIDING)
        elif truth is None:
            truth = _true_variances(probes)
        found = None if truth is None else probes.accepted(counts, truth)
        if found is None and last and not can_solve:
            found = _DECIDING, 1.0
        if found is not None:
            log.debug(
                "Posterior of rank %d, with %d neighbours and the power %.3f", len(parts.pivots), *found
            )
            posterior = FullScalePosterior(parts, parts.core(holding_out=False), found[0], by_distance)
            return posterior if found[1] == 1 else CalibratedPosterior(posterior, found[1])
        if last:
            break
        del parts, probes
    log.info("No approximation gives this kernel's std, so it is solved for exactly")
    return SolvedPosterior(system)


class _Probes:
    """The held-out rows, as new points of the approximation that is made from all others."""

    def __init__(self, parts: Decomposition) -> None:
        system = parts.system
        self.links = system.operator.block(parts.held_out)
        self.prior = system.amplitude[parts.held_out, 0] ** 2 + np.finfo(np.float64).tiny ** 0.5
        self.floor = system.operator.rounding * self.prior
        self.trial = FullScalePosterior(parts, parts.core(holding_out=True), _GUESSING)
        self.known = self.trial.condition(self.links, holding_out=True)
        self.guess = np.maximum(self.trial.variance_of(self.known, self.prior), self.floor)

    @property
    def fit_single_precision(self) -> bool:
        in_range = 1e-12 < self.prior.min() <= self.prior.max() < 1e12
        return bool(in_range and (self.guess > _SINGLE_PRECISION_VARIANCE * self.prior).all())

    def variances(self, count: int) -> np.ndarray:
        if count == _GUESSING:
            return self.guess
        trial = replace(self.trial, count=count)
        return np.maximum(
            trial.variance_of(trial.condition(self.links, holding_out=True), self.prior), self.floor
        )

    def accepted(self, counts: tuple[int, ...], truth: np.ndarray) -> tuple[int, float] | None:
        """The fewest of these neighbours that are accurate, if any, and the power that calibrates them."""
        wanted = np.log(np.maximum(truth, self.floor) / self.prior) / 2
        for count in counts:
            found = np.log(self.variances(count) / self.prior) / 2
            bias = _root_mean_square(found - wanted)
            # A calibration must not be fitted to what is only scatter.
            if _accurate(2 * (found - wanted)):
                return count, 1.0
            power = float(found @ wanted / (found @ found + np.finfo(np.float64).tiny))
            modest = max(bias, abs(power - 1)) <= _MOST_CALIBRATION
            if modest and _accurate(power * found - wanted):
                return count, power
        return None


def _accurate(errors: np.ndarray) -> bool:
    return _root_mean_square(errors) <= _ACCEPTED and np.abs(errors).max() <= _WORST


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _true_variances(probes: _Probes) -> np.ndarray | None:
    """The probes' variances given all other rows, or None once the approximation is plainly far from them.

    Conjugate gradients minimise exactly this quantity, `prior - 2 u'k + u'(K + noise) u`, from above.
    """
    parts, core = probes.trial.parts, probes.trial.core
    known, links, prior = probes.known, probes.links, probes.prior
    system = parts.system
    if probes.fit_single_precision:
        system = RidgeSystem(system.operator.astype(np.float32), system.noise)

    def precondition(residual: np.ndarray) -> np.ndarray:
        explained = parts.F @ core.solve(parts.F.T @ parts.block_solve(residual))
        return parts.block_solve(residual - explained)

    # The held-out rows keep a weight of zero throughout, so their residuals count for nothing.
    weights = parts.block_solve(parts.F @ core.solve(known.unexplained.T))
    weights[known.neighbours, np.arange(len(prior))[:, None]] += known.local_weights
    residual = system.residual(links.T, weights)
    variance = prior - column_dots(weights, links.T + residual)
    direction, energy = np.zeros(weights.shape), np.ones(len(prior))
    tiny = np.finfo(np.float64).tiny
    for _ in range(_MOST_ITERATIONS):
        preconditioned = precondition(residual)
        previous, energy = energy, column_dots(residual, preconditioned) + tiny
        direction = preconditioned + energy / previous * direction
        image = system.multiply(direction)
        curvature = column_dots(direction, image)
        length = np.divide(energy, curvature, out=np.zeros(len(prior)), where=curvature > 0)
        residual -= length * image
        variance -= length * energy
        if np.mean(length * energy / (np.abs(variance) + tiny)) < _SETTLED:
            return variance
        if np.mean(variance / probes.guess) < np.exp(-2 * _MOST_CALIBRATION):
            return None
    return None
