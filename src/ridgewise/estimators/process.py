"""A model's covariance, samples and slopes, in the shapes of scikit-learn's `GaussianProcessRegressor`.

`amplitude` is each output's factor from the kernel's units to the targets'.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.utils.validation import check_random_state

from ridgewise.distributed import is_lazy
from ridgewise.engines import Engine
from ridgewise.models.base import Model


def require_one_spread(return_std: bool, return_cov: bool) -> None:
    """Refuse both at once, with scikit-learn's error."""
    if return_std and return_cov:
        raise RuntimeError("At most one of return_std or return_cov can be requested.")


def require_in_memory(X: Any, what: str) -> None:
    """Refuse a Dask collection, for a result that is not made partition by partition."""
    if is_lazy(X):
        raise ValueError(f"{what} needs X in memory: call X.compute() first.")


def _require_room(engine: Engine, points: int, matrices: int) -> None:
    # The prior and two products are held beside the results.
    engine.require_memory(
        8.0 * points**2 * (matrices + 3),
        f"The covariance of {points:,} points",
        "Pass fewer points, or use return_std=True.",
    )


def covariance(
    engine: Engine, model: Model, X: Any, output_shape: tuple[int, ...], amplitude: Any = 1.0
) -> np.ndarray:
    """(n, n, *output_shape)."""
    points = X.shape[0]
    _require_room(engine, points, 2 * len(model.offset))
    scaled = np.moveaxis(model.covariance(engine, X), 0, -1) * np.square(amplitude)
    return scaled.reshape(points, points, *output_shape)


def samples(
    engine: Engine,
    model: Model,
    X: Any,
    output_shape: tuple[int, ...],
    n_samples: int,
    random_state: Any,
    amplitude: Any = 1.0,
) -> np.ndarray:
    """Draws of the latent function: (n, *output_shape, n_samples). Outputs are independent."""
    if not isinstance(n_samples, Integral) or n_samples < 1:
        raise ValueError(f"n_samples must be a whole number of at least 1, not {n_samples!r}.")
    rng = random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)
    points, outputs = X.shape[0], len(model.offset)
    _require_room(engine, points, 1)
    engine.require_memory(16.0 * points * outputs * n_samples, f"{n_samples:,} samples", "Draw fewer.")
    matrices = model.covariance(engine, X)
    shared = matrices.strides[0] == 0
    draws = np.empty((points, outputs, n_samples))
    for output, scale in enumerate(np.broadcast_to(amplitude, outputs)):
        if output == 0 or not shared:
            root = _root(matrices[output])
        draws[:, output] = scale * (root @ rng.standard_normal((n_samples, points))[:, : root.shape[1]].T)
    draws += model.predict(engine, X)[:, :, None]
    return draws.reshape(points, *output_shape, n_samples)


def _root(matrix: np.ndarray) -> np.ndarray:
    """R with `R @ R.T` the matrix. Pivoting needs no jitter, so a repeated point draws the same value."""
    lower, order, rank, _ = lapack.dpstrf(matrix, lower=True)
    return np.tril(lower[:, :rank])[np.argsort(order)]


def slopes(
    engine: Engine,
    model: Model,
    X: Any,
    output_shape: tuple[int, ...],
    return_std: bool,
    amplitude: Any = 1.0,
) -> Any:
    """The mean's slopes, (n, features, *output_shape), and with `return_std` the std's too."""
    of_mean = model.gradient(engine, X).reshape(*X.shape, *output_shape)
    if not return_std:
        return of_mean
    std = np.sqrt(model.variance(engine, X))[:, None]
    of_variance = model.variance_gradient(engine, X)
    of_std = np.divide(of_variance, 2 * std, out=np.zeros(of_variance.shape), where=std > 0)
    return of_mean, (of_std * amplitude).reshape(of_mean.shape)
