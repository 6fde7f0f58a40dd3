"""From a member's own scale to the one on which the committee averages: y's units, or logits by class."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ridgewise.uncertainty.probabilities import Link


@dataclass(frozen=True)
class Response:
    """The identity. Each subclass is monotone, so a bound on its argument carries through."""

    is_linear: ClassVar[bool] = True

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def slope(self, scores: np.ndarray) -> np.ndarray:
        """The derivative of each result in its own score."""
        return np.ones(scores.shape)

    def bend(self, scores: np.ndarray) -> np.ndarray:
        """The derivative of the log of `slope`."""
        return np.zeros(scores.shape)

    def bound(self, bound: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        """How far the result can be off, if `scores` are off by `bound`. Without them, for any scores."""
        return bound


@dataclass(frozen=True)
class Exponential(Response):
    """The inverse of a log link up to `ceiling`, and its tangent beyond."""

    is_linear = False
    ceiling: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.slope(scores) * (1 + np.maximum(scores - self.ceiling, 0))

    def slope(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(scores, self.ceiling))

    def bend(self, scores: np.ndarray) -> np.ndarray:
        return (scores < self.ceiling).astype(np.float64)

    def bound(self, bound: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        steepest = np.exp(self.ceiling) if scores is None else self.slope(scores + bound)
        # The exponential turns the rounding of its argument into a relative error.
        return steepest * (bound + 4 * np.finfo(np.float64).eps * (1 + abs(self.ceiling)))


@dataclass(frozen=True)
class LogOdds(Response):
    """The log odds of the second of two classes, as a logit for each."""

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return scores * [-0.5, 0.5]

    def slope(self, scores: np.ndarray) -> np.ndarray:
        return self(np.ones(scores.shape))

    def bound(self, bound: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        return bound * [0.5, 0.5]


@dataclass(frozen=True)
class Sharpened(Response):
    """Logits, or the log odds of two classes, as a logit for each class times `sharpness`."""

    sharpness: float

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.sharpness * (LogOdds()(scores) if scores.shape[-1] == 1 else scores)

    def slope(self, scores: np.ndarray) -> np.ndarray:
        return self(np.ones(scores.shape))

    def bound(self, bound: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        return np.abs(self(bound))


@dataclass(frozen=True)
class Calibrated(Response):
    """Logits from least-squares scores of the classes' indicators."""

    is_linear = False
    link: Link

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self.link.logits(scores)

    def slope(self, scores: np.ndarray) -> np.ndarray:
        return self.link.slopes_at(scores)

    def bound(self, bound: np.ndarray, scores: np.ndarray | None = None) -> np.ndarray:
        return bound * self.link.slopes.max()
