"""Calibrated class probabilities, from one-against-all regression scores or from logits."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax

# Scores estimate probabilities, so most of the bending is needed near 0 and 1.
_EDGES = np.array([-np.inf, 0.0, 0.04, 0.12, 0.3, 0.7, 0.88, 0.96, 1.0, np.inf])
_USUAL_SLOPE = 6.0
# The prior std of the log of a sharpness, its limit, and the log likelihood that chance may gain by it.
_SHARPNESS_STD, _MOST_SHARPNESS, _CHANCE_GAIN = 0.4, 2.0, 2.0


def sharpness_of(logits: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    """The factor that held-out rows ask of logits: one, unless it gains more than chance would.

    Where classes are nearly separable, the ridge that parts them best also makes logits too large.
    """
    from scipy.optimize import minimize_scalar

    def misfit(log_sharpness: float) -> float:
        logs = log_softmax(np.exp(log_sharpness) * logits, axis=1)
        return float((log_sharpness / _SHARPNESS_STD) ** 2 / 2 - weights @ np.vecdot(truth, logs))

    limit = np.log(_MOST_SHARPNESS)
    best = minimize_scalar(misfit, bounds=(-limit, limit), method="bounded")
    gain = max(misfit(0.0) - best.fun, _CHANCE_GAIN)
    return float(np.exp(best.x * (1 - (_CHANCE_GAIN / gain) ** 2)))


def _ramps(scores: np.ndarray) -> np.ndarray:
    return scores[..., None].clip(_EDGES[:-1], _EDGES[1:])


@dataclass(frozen=True)
class Link:
    """Logits are one increasing, piecewise linear function of each class's score, plus its offset."""

    slopes: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fitted(cls, scores: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Self:
        """Maximise the likelihood of held-out class shares, with priors that keep few rows humble."""
        from scipy.optimize import minimize

        pieces, classes = len(_EDGES) - 1, scores.shape[1]
        ramps = _ramps(scores)
        weights = weights / weights.mean() if len(weights) else weights

        def objective(variables: np.ndarray) -> tuple[float, np.ndarray]:
            # One variable for the common slope, one per piece, one per class.
            common, own, offsets = np.split(variables, [1, 1 + pieces])
            slopes = _USUAL_SLOPE * np.exp(common + 0.5 * own)
            logs = log_softmax(ramps @ slopes + 0.5 * offsets, axis=1)
            in_logits = (np.exp(logs) - truth) * weights[:, None]
            in_logs = np.tensordot(in_logits, ramps, 2) * slopes
            gradient = np.concatenate([[in_logs.sum()], 0.5 * in_logs, 0.5 * in_logits.sum(axis=0)])
            return variables @ variables / 2 - weights @ np.vecdot(truth, logs), gradient + variables

        start = np.zeros(1 + pieces + classes)
        bounds = [(-8, 8)] * len(start)
        best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
        return cls(_USUAL_SLOPE * np.exp(best[0] + 0.5 * best[1 : 1 + pieces]), 0.5 * best[1 + pieces :])

    def logits(self, scores: np.ndarray) -> np.ndarray:
        pieces = zip(self.slopes, _EDGES[:-1], _EDGES[1:], strict=True)
        return sum((slope * scores.clip(low, high) for slope, low, high in pieces), start=self.offsets)

    def slopes_at(self, scores: np.ndarray) -> np.ndarray:
        """The derivative of each logit in its score."""
        return self.slopes[np.searchsorted(_EDGES[1:-1], scores)]
