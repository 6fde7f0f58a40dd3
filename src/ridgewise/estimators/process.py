"""A model's covariance, samples and slopes, in the shapes of scikit-learn's `GaussianProcessRegressor`.

`amplitude` is each output's factor from the kernel's units to the targets'.
"""

from numbers import Integral
from typing import Any

import numpy as np
from scipy.linalg import lapack
from sklearn.utils.validation import check_random_state

from ridgewise.auto.period import Period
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


def require_room(engine: Engine, points: int, matrices: int) -> None:
    """Refuse a covariance that memory cannot hold."""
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
    require_room(engine, points, 2 * len(model.offset))
    scaled = np.moveaxis(model.covariance(engine, X), 0, -1) * np.square(amplitude)
    return scaled.reshape(points, points, *output_shape)


def sampler(n_samples: int, random_state: Any) -> Any:
    """The source of random numbers, once `n_samples` is checked."""
    if not isinstance(n_samples, Integral) or n_samples < 1:
        raise ValueError(f"n_samples must be a whole number of at least 1, not {n_samples!r}.")
    return random_state if isinstance(random_state, np.random.Generator) else check_random_state(random_state)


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
    rng = sampler(n_samples, random_state)
    points, outputs = X.shape[0], len(model.offset)
    require_room(engine, points, 1)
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


def mixture_samples(period: Period, quantiles: np.ndarray, rng: Any) -> np.ndarray:
    """(rows, outputs, samples), each drawn from the process of one member: that at its quantile by weight."""
    engine, fit, X = period.engine, period.fit, period.points
    outputs = len(fit.certificate)
    draws = np.empty((len(X), outputs, len(quantiles)))
    chosen = np.searchsorted(np.cumsum(fit.committee.weights)[:-1], quantiles)
    for number in np.unique(chosen):
        member, own = fit.committee.members[number], chosen == number
        scores = samples(engine, member.model, X, (outputs,), int(own.sum()), rng, member.amplitude)
        draws[:, :, own] = member.response(scores)
    if period.cells is not None:
        shift = period.predictions() - fit.predict_encoded(engine, X)
        draws += shift[:, :, None] + period.doubt[:, :, None] * rng.standard_normal(draws.shape)
    assert fit.target_range is not None
    return draws.clip(*fit.target_range[:, :, None])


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
