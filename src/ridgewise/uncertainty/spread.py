"""How far errors reach below and above a prediction, as a log-linear function of what surrounds it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

# The features' usual powers, and the std of their prior: the constant, sparseness, roughness, the
# predicted noise, and the prediction's height above the lowest target. Hats in the prediction follow.
_USUAL = np.array([0.0, 0.4, 0.15, 0.5, 0.0])
_PRIOR = np.array([10.0, 0.2, 0.15, 0.4, 0.4])
_SPARSENESS, _HEIGHT = 1, 4
_LEAST_GAP = 0.7
_HAT_PRIOR = 0.25
# The priors narrow for fewer rows than this, and again for the tails, which few of the rows reach.
_TRUSTED_ROWS, _TAIL_TRUST = 200, 0.6
_KNOT_SHARES = [0.0, 0.08, 0.25, 0.5, 0.75, 0.92, 1.0]
# The two sides differ by this share of the prior's std, and their constants by this much.
_SIDE_SHARE, _SIDE_CONSTANT = 0.7, 0.3
# The share of errors that each side is fitted to leave out. With this weight per unit of spread, the
# pinball loss counts as a log likelihood would.
_TAIL, _PINBALL_WEIGHT, _SMOOTHING = 0.05, 3.0, 0.03
# About the 90% point of an error's size, over its mean.
_REACH = 2.1
_LOWEST_HEIGHT = 0.05


@dataclass(frozen=True)
class Surroundings:
    """What a spread depends on. Each is (rows, outputs) in stds of the targets, or broadcasts to that."""

    sparseness: np.ndarray
    roughness: np.ndarray
    noise: np.ndarray
    prediction: np.ndarray

    @classmethod
    def stacked(cls, parts: list["Surroundings"]) -> Self:
        """One after the other."""
        return cls(*(np.vstack(each) for each in zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass(frozen=True)
class Spread:
    """`powers` is (sides, features, outputs), and `knots` is (hats, outputs).

    `ridge` is added to the sparseness and `floor` to the roughness, and heights start at `lowest`.
    """

    ridge: float
    floor: np.ndarray
    lowest: np.ndarray
    knots: np.ndarray
    powers: np.ndarray

    @classmethod
    def fitted(
        cls,
        nearby: Surroundings,
        errors: np.ndarray,
        ridge: float,
        lowest: np.ndarray,
        rows: int,
        relative: float,
    ) -> Self:
        """From `errors`, actual less predicted, of that many distinct `rows`. Few leave it as usual.

        Errors are expected to grow with the prediction's height to the power `relative`.
        A Laplace law on each side uses every error. The pinball loss then moves each side to its tail.
        """
        knots = np.quantile(nearby.prediction, _KNOT_SHARES, axis=0)
        floor = 0.1 * nearby.roughness.mean(axis=0) + 1e-12
        start = cls(ridge, floor, lowest, knots, np.empty(0))
        features = start._features(nearby)
        centre = features.mean(axis=0) * (np.arange(features.shape[1]) > 0)[:, None]
        features = features - centre
        usual = np.concatenate([_USUAL, np.zeros(len(knots))])[:, None] * np.ones((2, 1, errors.shape[1]))
        usual[:, _HEIGHT] = relative
        trust = min(1.0, (rows + 1) / _TRUSTED_ROWS)
        typical = (np.abs(errors) / _evaluate(features, usual)[0]).mean(axis=0) + 1e-12
        usual[:, 0] = np.log(typical)
        beyond, share = np.array([-errors, errors]), rows / len(errors)

        def laplace(logs: np.ndarray) -> tuple[float, np.ndarray]:
            ratios, own = beyond * np.exp(-logs), (beyond > 0) * share
            return np.sum(own * (logs + ratios)), own * (1 - ratios)

        powers = _most_probable(laplace, features, usual, trust)
        powers[:, 0] += np.log(_REACH)
        unit = _evaluate(features, powers)

        def pinball(logs: np.ndarray) -> tuple[float, np.ndarray]:
            reach = np.exp(logs) / unit
            excess = (beyond / unit - reach) / _SMOOTHING
            loss = _TAIL * reach + _SMOOTHING * np.logaddexp(0, excess)
            return _PINBALL_WEIGHT * share * loss.sum(), _PINBALL_WEIGHT * share * reach * (
                _TAIL - expit(excess)
            )

        powers = _most_probable(pinball, features, powers, _TAIL_TRUST * trust)
        powers[:, 0] -= np.einsum("fo,sfo->so", centre, powers)
        return replace(start, powers=powers)

    def steepened(self, near: Surroundings, far: Surroundings, shortfall: np.ndarray) -> Self:
        """Growing faster with sparseness, to be `shortfall` times wider at `far` rows beside `near` ones."""
        usual, sparse = (self._features(each)[:, _SPARSENESS].mean(axis=0) for each in (near, far))
        # Rows that are hardly sparser cannot be told from the others, whatever the power.
        steeper = np.log(np.maximum(shortfall, 1)) / np.maximum(sparse - usual, _LEAST_GAP)
        steeper *= sparse > usual
        powers = self.powers.copy()
        powers[:, _SPARSENESS] += steeper
        powers[:, 0] -= steeper * usual
        return replace(self, powers=powers)

    def __call__(self, nearby: Surroundings) -> np.ndarray:
        """(2, rows, outputs): below and above."""
        return _evaluate(self._features(nearby), self.powers)

    def _features(self, nearby: Surroundings) -> np.ndarray:
        prediction = nearby.prediction
        logs = [
            np.ones(1),
            np.log(nearby.sparseness + self.ridge),
            np.log(nearby.roughness + self.floor),
            np.log(nearby.noise),
            np.log(np.maximum(prediction - self.lowest, 0) + _LOWEST_HEIGHT),
        ]
        rises = (prediction - self.knots[:-1, None]) / np.maximum(np.diff(self.knots, axis=0), 1e-9)[:, None]
        hats = -np.diff(rises.clip(0, 1), axis=0, prepend=1, append=0)
        return np.stack(np.broadcast_arrays(*logs, *hats), axis=1)


def _evaluate(features: np.ndarray, powers: np.ndarray) -> np.ndarray:
    return np.exp(np.einsum("nfo,sfo->sno", features, powers).clip(-200, 200))


def _most_probable(
    misfit: Callable[[np.ndarray], tuple[float, np.ndarray]],
    features: np.ndarray,
    start: np.ndarray,
    trust: float,
) -> np.ndarray:
    """Powers near `start`: what both sides share moves freely, and their difference less so."""
    from scipy.optimize import minimize

    shared = np.concatenate([_PRIOR, np.full(features.shape[1] - len(_PRIOR), _HAT_PRIOR)])[:, None]
    apart = _SIDE_SHARE * shared
    apart[0] = _SIDE_CONSTANT
    shared[1:] *= trust
    apart *= trust
    # Steps are sized for the likelihood, which a wide prior says nothing about.
    steps = np.minimum([shared, apart], 0.3)
    precision = (steps / [shared, apart]) ** 2

    def powers_at(variables: np.ndarray) -> np.ndarray:
        common, difference = variables.reshape(start.shape) * steps
        return start + np.array([common - difference, common + difference])

    def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = misfit(np.einsum("nfo,sfo->sno", features, powers_at(variables)).clip(-200, 200))
        below, above = np.einsum("nfo,sno->sfo", features, slope)
        prior = (precision * variables.reshape(start.shape)).ravel()
        return loss + prior @ variables / 2, (
            np.array([below + above, above - below]) * steps
        ).ravel() + prior

    options = {"maxiter": 60, "ftol": 1e-7}
    bounds = [(-15, 15)] * start.size
    return powers_at(
        minimize(
            objective, np.zeros(start.size), jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x
    )
