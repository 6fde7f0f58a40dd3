"""Convex losses beyond least squares, each with its canonical link.

`eta` is on the scale of the link. Like Y it is (rows, outputs), and the slope of every loss in it is
`mean(eta) - Y`.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, log_softmax, softmax, xlogy

# A class that the rows lack starts from this share, and not from an infinite logit.
_RAREST = 1e-6


class Likelihood(ABC):
    """The negative log likelihood of one row, as a function of `eta`."""

    link: ClassVar[str]
    # Whether only differences between the outputs matter, so that their coefficients add up to zero.
    coupled: ClassVar[bool] = False

    @abstractmethod
    def of_mean(self, mean: np.ndarray) -> np.ndarray:
        """The link."""

    @abstractmethod
    def mean(self, eta: np.ndarray) -> np.ndarray:
        """The inverse of the link."""

    @abstractmethod
    def deviance(self, eta: np.ndarray, Y: np.ndarray) -> np.ndarray:
        """Each row's loss, which is never negative."""

    @abstractmethod
    def curvature(self, eta: np.ndarray) -> np.ndarray:
        """The loss's second derivative in each output, or a stand-in where the outputs are coupled."""

    def hessian_product(self, eta: np.ndarray, V: np.ndarray) -> np.ndarray:
        """Each row's Hessian, times its row of V."""
        return self.curvature(eta) * V

    def divergence_weights(self, eta: np.ndarray) -> np.ndarray:
        """h, such that `sum((q - mean)^2 / h)` bounds the divergence of any valid mean q from this one."""
        return self.curvature(eta)

    def is_valid(self, mean: np.ndarray) -> np.ndarray:
        """Whether each row is a mean that the likelihood allows."""
        return mean.min(axis=1) >= 0


class Logistic(Likelihood):
    """Two classes. Y is the share of the second."""

    link = "logistic"

    def of_mean(self, mean: np.ndarray) -> np.ndarray:
        share = mean.clip(_RAREST, 1 - _RAREST)
        return np.log(share / (1 - share))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta)

    def deviance(self, eta: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return (Y * np.logaddexp(0, -eta) + (1 - Y) * np.logaddexp(0, eta))[:, 0]

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        return expit(eta) * expit(-eta)

    def is_valid(self, mean: np.ndarray) -> np.ndarray:
        return ((mean >= 0) & (mean <= 1))[:, 0]


class Softmax(Likelihood):
    """Any number of classes. Y is each one's share."""

    link = "softmax"
    coupled = True

    def of_mean(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean.clip(min=_RAREST))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return softmax(eta, axis=-1)

    def deviance(self, eta: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return -np.vecdot(Y, log_softmax(eta, axis=1))

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        # The Hessian's diagonal, scaled so that it is the Hessian itself where classes are equally likely.
        mean, classes = self.mean(eta), eta.shape[1]
        return mean * (1 - mean) * classes / (classes - 1)

    def hessian_product(self, eta: np.ndarray, V: np.ndarray) -> np.ndarray:
        mean = self.mean(eta)
        return mean * (V - np.vecdot(mean, V)[:, None])

    def divergence_weights(self, eta: np.ndarray) -> np.ndarray:
        return self.mean(eta)


class Poisson(Likelihood):
    """Targets that are not negative, with a variance in proportion to their mean. They need not be whole."""

    link = "log"

    def of_mean(self, mean: np.ndarray) -> np.ndarray:
        return np.log(mean.clip(min=np.finfo(np.float64).tiny))

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta.clip(max=_LARGEST_LOG))

    def deviance(self, eta: np.ndarray, Y: np.ndarray) -> np.ndarray:
        return np.maximum(self.mean(eta) - Y + xlogy(Y, Y) - Y * eta, 0).sum(axis=1)

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        return self.mean(eta)


# Targets end at 1e290, and a trial step of a line search may go far past them.
_LARGEST_LOG = 680.0

LIKELIHOODS: dict[str, Likelihood] = {each.link: each for each in (Logistic(), Softmax(), Poisson())}
