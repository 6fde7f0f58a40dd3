"""A committee of regressors as the mixture of its members' Gaussian processes, to first order in a link."""

import numpy as np

from ridgewise.engines import Engine
from ridgewise.models.committee import Committee, Member


def covariance(engine: Engine, committee: Committee, X: np.ndarray) -> np.ndarray:
    """(rows, rows, outputs)."""
    mean = committee.predict(engine, X)
    total = np.zeros((len(X), *mean.shape))
    for member in committee.members:
        scores = member.model.predict(engine, X)
        factor, apart = member.response.slope(scores) * member.amplitude, member.response(scores) - mean
        own = np.moveaxis(member.model.covariance(engine, X), 0, -1) * factor * factor[:, None]
        total += member.weight * (own + apart * apart[:, None])
    return total


def gradient(engine: Engine, committee: Committee, X: np.ndarray) -> np.ndarray:
    """The slopes of the mean, or of a classifier's logits: (rows, features, outputs)."""
    return committee.mean([_gradient(engine, member, X) for member in committee.members])


def std_gradient(engine: Engine, committee: Committee, X: np.ndarray) -> np.ndarray:
    """The slopes of the std, shaped like those of the mean."""
    mean, std = committee.moments(engine, X)
    # Half the slope of the variance, over the std. The mean's own slope drops out of a sum about it.
    over_std = np.divide(1, std, out=np.zeros(std.shape), where=std > 0)
    total = np.zeros((*X.shape, mean.shape[1]))
    for member in committee.members:
        model, response = member.model, member.response
        scores = model.predict(engine, X)
        factor = response.slope(scores) * member.amplitude
        through_link = (model.variance(engine, X) * response.bend(scores))[:, None] * model.gradient(
            engine, X
        )
        within = (factor * over_std * factor)[:, None] * (
            model.variance_gradient(engine, X) / 2 + through_link
        )
        between = ((response(scores) - mean) * over_std)[:, None] * _gradient(engine, member, X)
        total += member.weight * (within + between)
    return total


def _gradient(engine: Engine, member: Member, X: np.ndarray) -> np.ndarray:
    model, response = member.model, member.response
    # A linear response has one slope at all scores, which saves predicting.
    scores = model.offset[None] if response.is_linear else model.predict(engine, X)
    return response.slope(scores)[:, None] * model.gradient(engine, X)
