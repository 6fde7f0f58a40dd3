"""Weighing the members on rows that did not tune them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, softmax

from ridgewise.auto.study import Choice, Study
from ridgewise.models.responses import Calibrated, Response, Sharpened
from ridgewise.tuning.losses import USUAL_POWER, regression_loss
from ridgewise.tuning.schedule import Schedule
from ridgewise.uncertainty.probabilities import Link, sharpness_of

# The Dirichlet prior counts as this much evidence for each member, which few rows cannot outweigh.
_PRIOR_COUNT = 1.0
# Least squares on a skewed target goes wild beside its few largest rows, which held-out ones seldom include.
_PRIOR_COUNT_BESIDE_LOG = 0.3
# A member is wild if its RMSE is this many times the best one's.
_WILD_ERROR = 1.3
_PERFECT = 1e-24
_MOST_ITERATIONS = 12.0
# A skewed target's noise has a variance of this power of its mean, beside the usual one, plus a little.
_VARIANCE_POWER, _LEAST_RELATIVE = 1.5, 0.25
# The errors of a few forecasts move together, so however many rows they have, they count as this many.
_FORWARD_ROWS = 30

# From the committee's predictions to the rows' negative log likelihood, and its gradient in them.
Misfit = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Vote:
    """For each choice a weight, which is zero if it was dropped, and what puts it on the common scale.

    That is the task's scale for quantities, and logits for classes.
    """

    weights: np.ndarray
    responses: list[Response]
    offsets: list[np.ndarray | float]

    @classmethod
    def of(
        cls,
        study: Study,
        choices: list[Choice],
        predictions: list[np.ndarray],
        rows: np.ndarray,
        schedule: Schedule,
    ) -> Self:
        """`predictions` are each choice's, for the `rows`."""
        task = study.task
        weights = task.weights[rows] / task.weights[rows].mean() if len(rows) else np.empty(0)
        responses = [
            _response(study, choice, own, rows, weights)
            for choice, own in zip(choices, predictions, strict=True)
        ]
        offsets = [study.centre if isinstance(response, Calibrated) else 0.0 for response in responses]
        equal = cls(np.full(len(choices), 1 / len(choices)), responses, offsets)
        if len(choices) == 1 or not len(rows):
            return equal
        logged = [own for own, choice in zip(predictions, choices, strict=True) if choice.link == "log"]
        misfit = _misfit(study, logged, rows, weights)
        counts = np.full(len(choices), _PRIOR_COUNT)
        if logged and not study.forward:
            errors = np.array(predictions)[:, :, 0] - task.Y[rows, 0]
            counts = _skewed_counts(choices, errors**2 @ weights)
        evidence = min(len(rows), _FORWARD_ROWS) if study.forward else len(rows)
        work = (len(task.Y) / schedule.cheap_rows) ** 2 * np.array([_iterations(each) for each in choices])
        prices = schedule.least_gain * np.maximum(work, 1)
        shares = _pruned(
            np.array(equal.each(predictions)),
            _tempered(misfit, evidence / len(rows)),
            evidence if task.is_regression else None,
            counts,
            prices,
            schedule.least_weight,
        )
        return cls(shares, responses, offsets)

    def each(self, predictions: list[np.ndarray]) -> list[np.ndarray]:
        """The choices' predictions on the common scale."""
        triples = zip(self.responses, predictions, self.offsets, strict=True)
        return [response(own + offset) for response, own, offset in triples]

    def __call__(self, predictions: list[np.ndarray]) -> np.ndarray:
        """The committee's predictions."""
        return np.tensordot(self.weights, self.each(predictions), 1)


def _response(
    study: Study, choice: Choice, predictions: np.ndarray, rows: np.ndarray, weights: np.ndarray
) -> Response:
    if study.task.is_regression:
        return Response()
    if choice.link == "identity":
        return Calibrated(Link.fitted(predictions + study.centre, study.Y[rows], weights))
    return Sharpened(sharpness_of(predictions, study.Y[rows], weights))


def _misfit(study: Study, logged: list[np.ndarray], rows: np.ndarray, weights: np.ndarray) -> Misfit:
    """`logged` are the predictions of the members with a log link, if there are any."""
    if not study.task.is_regression:
        return _cross_entropy(study.Y[rows], weights)
    if not logged:
        return _errors(study.task.Y[rows], weights)
    relative = study.in_units(np.mean(logged, axis=0))[:, 0] / study.centre[0]
    precisions = weights / (relative + _LEAST_RELATIVE) ** _VARIANCE_POWER
    # Any power but two would favour a member that falls short of the mean.
    return _errors(study.task.Y[rows], precisions, power=2.0)


def _skewed_counts(choices: list[Choice], squared_errors: np.ndarray) -> np.ndarray:
    """Each choice's prior count beside a log link, which is zero if it may not stand.

    That vote heeds the largest rows least, so it could not by itself rule out a member that is wild there.
    """
    counts = [_PRIOR_COUNT if choice.link == "log" else _PRIOR_COUNT_BESIDE_LOG for choice in choices]
    return np.where(squared_errors > _WILD_ERROR**2 * squared_errors.min(), 0.0, counts)


def _iterations(choice: Choice) -> float:
    """About how many times longer than under a large ridge its solve takes."""
    return float(np.clip(np.min(choice.alpha) ** -0.4, 1, _MOST_ITERATIONS))


def _errors(Y: np.ndarray, weights: np.ndarray, power: float = USUAL_POWER) -> Misfit:
    """Errors of unknown size, as in tuning. Outputs are seldom independent, so together they count as one."""

    def misfit(predictions: np.ndarray) -> tuple[float, np.ndarray]:
        score = regression_loss(predictions, Y, weights, _PERFECT, power)
        return len(Y) * score.value, len(Y) * score.slope

    return misfit


def _cross_entropy(Y: np.ndarray, weights: np.ndarray) -> Misfit:
    def misfit(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits, axis=1)
        return -weights @ np.vecdot(Y, logs), (np.exp(logs) - Y) * weights[:, None]

    return misfit


def _tempered(misfit: Misfit, share: float) -> Misfit:
    def tempered(predictions: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = misfit(predictions)
        return share * loss, share * slope

    return tempered


def _likeliest(predictions: np.ndarray, misfit: Misfit, counts: np.ndarray) -> np.ndarray:
    """The weights that maximise the posterior. `predictions` are (members, rows, outputs)."""
    from scipy.optimize import minimize

    def objective(logits: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(logits)
        weights = np.exp(logs)
        loss, slope = misfit(np.tensordot(weights, predictions, 1))
        in_logs = weights * np.tensordot(predictions, slope, 2) - counts
        return loss - counts @ logs, in_logs - weights * in_logs.sum()

    start = np.zeros(len(predictions))
    return softmax(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=[(-15, 15)] * len(start)).x)


def _pruned(
    predictions: np.ndarray,
    misfit: Misfit,
    evidence: int | None,
    counts: np.ndarray,
    prices: np.ndarray,
    least_weight: float,
) -> np.ndarray:
    """Drop members one at a time, while one is light or is expected to cut the error by under its price.

    A misfit of quantities is the log of the error times the `evidence`. Any other is the error itself.
    """
    kept = np.flatnonzero(counts)
    shares = np.zeros(len(predictions))
    while len(kept) > 1:
        own = predictions[kept]
        weights = _likeliest(own, misfit, counts[kept])
        together = np.tensordot(weights, own, 1)
        loss, slope = misfit(together)
        gains = []
        for weight, member in zip(weights, own, strict=True):
            # The curvature alone: the slope along the way is mostly the noise of these rows.
            step = weight / max(1 - weight, 1e-12) * (together - member)
            curvature = np.vdot(misfit(together + 1e-4 * step)[1] - slope, step) / 1e-4
            gains.append(abs(curvature) / 2 / (evidence or loss + 1e-12))
        worth = np.array(gains) / prices[kept]
        if weights.min() >= least_weight and worth.min() >= 1:
            shares[kept] = weights
            return shares
        kept = np.delete(kept, weights.argmin() if weights.min() < least_weight else worth.argmin())
    shares[kept] = 1
    return shares
