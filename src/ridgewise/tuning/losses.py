"""Validation losses. Each is the log of a mean, so that its scale does not depend on the noise level."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

# A loss this far below the targets' variance is rounding, and not worth chasing.
_PERFECT = 1e-12
# With squares, a few outliers steer the many hyperparameters. This is nearly as efficient without any.
USUAL_POWER = 1.5
_SHARED = 0.02
# Newton's method for the sharpness: its start, its most steps, and the relative step that ends it.
_USUAL_SHARPNESS = 6.0
_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Score:
    """`slope` is the gradient of `value` in the predictions, and `influence` each row's effect on it."""

    value: float
    slope: np.ndarray
    influence: np.ndarray


class Loss(Protocol):
    """Scores predictions against targets, both (rows, outputs), with a weight per row."""

    def __call__(self, predictions: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> Score: ...


def mean_log(sizes: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean log of each output's error, and its gradient in them.

    Each takes a little of the others', or one output that can be fitted perfectly would decide alone.
    """
    blended = (1 - _SHARED) * sizes + _SHARED * sizes.mean()
    slopes = (1 - _SHARED) / blended + _SHARED * np.mean(1 / blended)
    return float(np.log(blended, dtype=np.float64).mean()), slopes / len(sizes)


def regression_loss(
    predictions: np.ndarray,
    Y: np.ndarray,
    weights: np.ndarray,
    least: float = _PERFECT,
    power: float = USUAL_POWER,
) -> Score:
    """The mean log of each output's typical error. A squared error under `least` is as good as none."""
    errors = predictions - Y
    share = weights / weights.sum()
    squares = errors**2 + least
    powers = squares ** (power / 2)
    value, by_output = mean_log(share @ powers)
    slope = errors * (powers / squares) * share[:, None] * by_output
    return Score(value / power, slope, powers @ by_output / power)


def softmax(logits: np.ndarray) -> np.ndarray:
    """Each row of logits as probabilities."""
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class ClassificationLoss:
    """Cross-entropy of `softmax(sharpness * scores)`, at the best sharpness.

    Targets are class shares less `prior`. At its optimum the sharpness adds nothing to the gradient.
    """

    prior: np.ndarray

    def __call__(self, predictions: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> Score:
        scores = predictions + self.prior
        share = weights / weights.sum()
        # Smoothing by about one row keeps the best sharpness finite when every row is right.
        smoothing = 1 / (len(Y) + 2)
        truth = (Y + self.prior) * (1 - smoothing) + smoothing / Y.shape[1]
        sharpness = _best_sharpness(scores, truth, share)
        probabilities = softmax(sharpness * scores)
        by_row = -(truth * np.log(probabilities + 1e-300)).sum(axis=1)
        mean = share @ by_row + _PERFECT
        return Score(
            np.log(mean) / 2,
            (probabilities - truth) * share[:, None] * (sharpness / mean / 2),
            by_row / mean / 2,
        )


def _best_sharpness(scores: np.ndarray, truth: np.ndarray, share: np.ndarray) -> float:
    """Newton's method on a convex function, with steps held to a factor of two."""
    sharpness = _USUAL_SHARPNESS
    observed = share @ np.vecdot(truth, scores)
    for _ in range(_NEWTON_STEPS):
        weighted = softmax(sharpness * scores) * scores
        mean = weighted.sum(axis=1)
        curvature = share @ (np.vecdot(weighted, scores) - mean**2)
        step = (observed - share @ mean) / (curvature + 1e-300)
        sharpness = float(np.clip(sharpness + step, sharpness / 2, sharpness * 2))
        if abs(step) < _NEWTON_TOLERANCE * sharpness:
            break
    return sharpness
