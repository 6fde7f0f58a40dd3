"""An approximate posterior with its bias taken out."""

from dataclasses import dataclass

import numpy as np

from ridgewise.engines import KernelOperator
from ridgewise.uncertainty.posterior import Posterior
from ridgewise.uncertainty.slopes import prior_slopes


@dataclass(frozen=True)
class CalibratedPosterior(Posterior):
    """Raises each variance, as a share of its prior, to a `power`. Correlations stay as they are.

    In many dimensions the rows beyond a point's neighbours each tell little, and together much the same
    at every point. Far from all rows the share is 1, and nothing changes.
    """

    inner: Posterior
    power: float

    def _gain(self, variance: np.ndarray, prior: np.ndarray) -> np.ndarray:
        share = np.divide(variance, prior, out=np.ones(len(prior)), where=variance > 0)
        return share ** (self.power - 1)

    def variance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        variance = self.inner.variance(test, prior)
        return variance * self._gain(variance, prior)

    def covariance(self, test: KernelOperator, prior: np.ndarray) -> np.ndarray:
        covariance = self.inner.covariance(test, prior)
        scale = np.sqrt(self._gain(covariance.diagonal(), prior.diagonal()))
        return covariance * scale * scale[:, None]

    def variance_slopes(self, test: KernelOperator) -> np.ndarray:
        prior = test.diagonal()
        variance = self.inner.variance(test, prior)
        share = np.divide(variance, prior, out=np.ones(len(prior)), where=prior > 0)[:, None]
        slopes = self.power * self.inner.variance_slopes(test) + (1 - self.power) * share * prior_slopes(test)
        return slopes * self._gain(variance, prior)[:, None]
