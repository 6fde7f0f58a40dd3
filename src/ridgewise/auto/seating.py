"""From the trials' choices to a committee that is solved on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgewise.auto.evidence import smooth_beats
from ridgewise.auto.member_solves import (
    BETWEEN_SHARE,
    least_ridge,
    member_tol,
    response_after,
    solve_certifiably,
    solve_linked,
)
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.auto.study import FLEXIBLE, Choice
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.models.base import Model, RowModel
from ridgewise.models.committee import Committee, Member
from ridgewise.models.linked import LinkedModel
from ridgewise.models.responses import Response
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.uncertainty.bounds import target_scale

# Above this ridge, iterating is quicker than factoring from this many rows on.
_EASY_RIDGE, _EASY_DIRECT_ROWS = 0.003, 2000


@dataclass(frozen=True)
class Seat:
    """A choice with its weight in the committee, and its ridge for the user's weights and targets."""

    choice: Choice
    weight: float
    alpha: Any
    response: Response
    # Its RMSE on the check rows, in stds of the targets.
    error: float

    def recipe(self, settings: Settings) -> Recipe:
        """For least squares."""
        tol = settings.tol if self.choice.approximation else member_tol(settings.tol, self.response)
        return settings.recipe(self.choice.kernel, self.alpha, tol=tol, **self.choice.options)


def seats_of(sample: Sample, trials: list[Trial], settings: Settings) -> list[Seat]:
    """The mean of the committees of those trials that serve, the heaviest seat first."""
    is_committee = settings.kernel is None and trials[0].approximation is None
    serving = trials if trials[0].plan.exchangeable and is_committee else trials[:1]
    beaten = smooth_beats(trials[0].study, trials[0].choices)
    # A likelihood under a link does not compare, so there the vote decides.
    linked = np.mean(
        [each.final_vote.weights @ [own.link != "identity" for own in each.choices] for each in serving]
    )
    if beaten and all(beaten.values()) and linked < 0.5:
        smooth = next(choice for choice in trials[0].choices if choice.name == "smooth")
        return [_seat(sample, trials[0], smooth, 1.0, Response())]
    seats: dict[tuple[str, str, int], Seat] = {}
    for number, trial in enumerate(serving):
        vote = trial.final_vote
        for choice, weight, response in zip(trial.choices, vote.weights, vote.responses, strict=True):
            if weight:
                key = choice.name, choice.link, number if choice.name in FLEXIBLE else 0
                seat = seats.get(key) or _seat(sample, trial, choice, 0.0, response)
                seats[key] = replace(seat, weight=seat.weight + float(weight) / len(serving))
    # Where the smooth member only mimics these two, it differs by falling back to the mean beyond the data.
    if not (beaten.get("linear", True) and beaten.get("plain", True)) and len(seats) > 1:
        seats.pop(("smooth", "identity", 0), None)
    total = sum(seat.weight for seat in seats.values())
    ranked = sorted(seats.values(), key=lambda seat: -seat.weight)
    return [replace(seat, weight=seat.weight / total) for seat in ranked]


def _seat(sample: Sample, trial: Trial, choice: Choice, weight: float, response: Response) -> Seat:
    # The ridge is the noise over the signal, so in a sum of squares it does not grow with the rows.
    alpha = choice.alpha * sample.usual_weight * trial.study.link_unit(choice.link)
    return Seat(choice, weight, alpha, response, _error(trial, choice))


def _error(trial: Trial, choice: Choice) -> float:
    if choice.check is None:
        return np.inf
    return float(np.sqrt(np.mean((choice.check - trial.study.task.Y[trial.study.check]) ** 2)))


def solve_seat(
    engine: Engine, seat: Seat, settings: Settings, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> Solved:
    """One member's model of rows in memory."""
    link = seat.choice.link
    if link == "identity":
        recipe = seat.recipe(settings)
        if settings.noise is None and np.min(seat.alpha) > _EASY_RIDGE * weights.mean():
            recipe = replace(recipe, method=replace(recipe.method, direct_rows=_EASY_DIRECT_ROWS))
        if seat.choice.approximation or len(Y) > recipe.method.direct_rows:
            return solve(engine, recipe, X, Y, weights)
        if settings.noise is None:
            return solve_certifiably(engine, recipe, (X, Y, weights), seat.error)
        if not np.any(settings.noise):
            recipe = replace(recipe, alpha=least_ridge(engine, seat.choice.kernel, seat.alpha, X, weights))
        return solve(engine, recipe, X, Y, weights)
    return Solved(
        solve_linked(engine, seat.choice.kernel, seat.alpha, link, (X, Y, weights), settings.tol), None
    )


def seated(
    seats: list[Seat], solve_one: Callable[[Seat], Solved], sample: Sample, settings: Settings
) -> tuple[Committee, str | None]:
    """The committee, and what its user must be told if it missed `tol`."""
    solved = [solve_one(seat) for seat in seats]
    scale = target_scale(sample.rows.Y, sample.rows.weights)
    members = []
    for seat, each in zip(seats, solved, strict=True):
        model, choice = each.model, seat.choice
        response = response_after(model, seat.response)
        amplitude = None if settings.classifies else prior_std(model, scale)
        if sample.noise:
            amplitude = sample.noise / np.sqrt(model.hyperparameters[1])
        members.append(
            Member(name=choice.name, weight=seat.weight, model=model, response=response, amplitude=amplitude)
        )
    committee = Committee(members)
    if seats[0].choice.approximation in ("nystrom", "local"):
        return committee, solved[0].warning
    return committee, shortfall(committee, solved, None if settings.classifies else scale, settings.tol)


def shortfall(committee: Committee, solved: list[Solved], scale: np.ndarray | None, tol: float) -> str | None:
    """A warning, if the certificate is not within `tol` times the targets' `scale`, or `tol` for logits.

    A nearly noise-free fit needs none if the pointwise bound is well within that between the rows.
    """
    size = 1 if scale is None else scale + 1e-300
    reached = np.max(committee.certificate / size)
    between = sum(
        member.weight * min(np.max(member.certificate / size), np.inf if scale is None else own.between_rows)
        for member, own in zip(committee.members, solved, strict=True)
    )
    if reached <= tol or between <= BETWEEN_SHARE * tol:
        return None
    unit = "" if scale is None else " * std(y)"
    nearer = f" Between the rows the bound is about {between:.3g}{unit}." if between < reached / 2 else ""
    return (
        f"Predictions are certified only to {reached:.3g}{unit}, not to tol={tol:g}, as the problem is "
        f"ill-conditioned or nearly free of noise.{nearer} error_bound(X) gives each prediction's own."
    )


def prior_std(model: Model, scale: np.ndarray) -> np.ndarray:
    """The kernel has about unit variance. The targets' is what a Gaussian process would infer for them."""
    if isinstance(model, LinkedModel):
        model, scale = model.working, np.ones(len(scale))
    coefficients = getattr(model, "coefficients", None)
    if not isinstance(model, RowModel) or coefficients is None:
        return scale
    unit = np.where(scale > 0, scale, 1.0)
    return np.sqrt(np.abs(np.mean(model.problem.Y / unit * (coefficients / unit), axis=0))) * unit
