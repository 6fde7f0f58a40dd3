"""Slopes of kernel values in the new points: (points, features)."""

import numpy as np

from ridgewise.engines import KernelOperator, LocalWeights, Weights


def expansion_slopes(test: KernelOperator, coefficients: np.ndarray) -> np.ndarray:
    """Of `test @ coefficients`, with the outputs as a third axis."""
    ones = np.ones((test.shape[0], 1))
    return np.dstack([test.row_slopes(Weights(ones, column[:, None])) for column in coefficients.T])


def local_slopes(test: KernelOperator, neighbours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Of each point's kernel values with its neighbours and, last, with itself, under `weights`."""
    itself = np.zeros(weights.shape)
    itself[:, -1] = 1
    return test.row_slopes(LocalWeights(neighbours, itself[:, :, None], weights[:, :, None]))


def prior_slopes(test: KernelOperator) -> np.ndarray:
    """Of k(z, z)."""
    points = test.shape[0]
    return local_slopes(test, np.zeros((points, 1), np.intp), np.tile([0.0, 1.0], (points, 1)))
