"""From the trials' choices to a committee that is solved on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.auto.study import Choice, linked_targets, response_of
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.kernels import Kernel
from ridgewise.models.base import Model, RowModel
from ridgewise.models.committee import Committee, Member
from ridgewise.models.linked import LinkedModel
from ridgewise.models.responses import Calibrated, Response
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.solvers.problem import Problem
from ridgewise.uncertainty.bounds import target_scale

# These differ from split to split, so each split's own is worth a seat.
_FLEXIBLE = ("tuned", "components")
# A linear part makes a new point's bound grow with its norm, so members are solved more tightly than asked.
_HEADROOM = 0.4


@dataclass(frozen=True)
class Seat:
    """A choice with its weight in the committee, and its ridge for the user's weights and targets."""

    choice: Choice
    weight: float
    alpha: float
    response: Response

    def recipe(self, settings: Settings) -> Recipe:
        """For least squares."""
        tol = settings.tol if self.choice.approximation else _member_tol(settings.tol, self.response)
        return settings.recipe(self.choice.kernel, self.alpha, tol=tol, **self.choice.options)


def _member_tol(tol: float, response: Response) -> float:
    return _HEADROOM * tol / (response.link.slopes.max() if isinstance(response, Calibrated) else 1)


def seats_of(sample: Sample, trials: list[Trial], settings: Settings) -> list[Seat]:
    """The mean of the committees of those trials that serve, the heaviest seat first."""
    serving = trials if trials[0].plan.exchangeable and settings.kernel is None else trials[:1]
    seats: dict[tuple[str, str, int], Seat] = {}
    for number, trial in enumerate(serving):
        vote = trial.final_vote
        for choice, weight, response in zip(trial.choices, vote.weights, vote.responses, strict=True):
            # The ridge is the noise over the signal, so in a sum of squares it does not grow with the rows.
            alpha = choice.alpha * sample.usual_weight * trial.study.link_unit(choice.link)
            key = choice.name, choice.link, number if choice.name in _FLEXIBLE else 0
            seat = seats.get(key, Seat(choice, 0.0, alpha, response))
            seats[key] = replace(seat, weight=seat.weight + float(weight) / len(serving))
    return sorted((seat for seat in seats.values() if seat.weight), key=lambda seat: -seat.weight)


def solve_seat(
    engine: Engine, seat: Seat, settings: Settings, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> Solved:
    """One member's model of rows in memory."""
    link = seat.choice.link
    if link == "identity":
        return solve(engine, seat.recipe(settings), X, Y, weights)
    return Solved(
        _solve_linked(engine, seat.choice.kernel, seat.alpha, link, (X, Y, weights), settings.tol), None
    )


def solve_again(
    engine: Engine, member: Member, X: np.ndarray, Y: np.ndarray, weights: np.ndarray, tol: float
) -> Member:
    """The member with the same hyperparameters, solved exactly on these rows."""
    if member.link != "identity":
        model = _solve_linked(engine, member.kernel, member.alpha, member.link, (X, Y, weights), tol)
        return replace(member, model=model)
    recipe = Recipe(
        kernel=member.kernel, alpha=member.alpha, center_y=True, tol=_member_tol(tol, member.response)
    )
    return replace(member, model=solve(engine, recipe, X, Y, weights).model)


def _solve_linked(
    engine: Engine, kernel: Kernel, alpha: Any, link: str, arrays: tuple[np.ndarray, ...], tol: float
) -> LinkedModel:
    """Solve until logits are within `tol`, or means within `tol * std(y)`."""
    X, Y, weights = arrays
    Y, tolerance = linked_targets(link, Y), _HEADROOM * tol
    if link == "log":
        # No fitted mean is far above the largest target.
        tolerance *= target_scale(Y, weights)[0] / Y.max()
    return LinkedModel.of(engine, Problem(kernel, X, Y, weights, np.full(Y.shape[1], alpha)), link, tolerance)


def seated(
    seats: list[Seat], solve_one: Callable[[Seat], Solved], sample: Sample, settings: Settings
) -> tuple[Committee, str | None]:
    """The committee, and what its user must be told if it missed `tol`."""
    solved = [solve_one(seat) for seat in seats]
    scale = target_scale(sample.rows.Y, sample.rows.weights)
    members = []
    for seat, each in zip(seats, solved, strict=True):
        model, choice = each.model, seat.choice
        response = response_of(choice.link, model.fitted) if isinstance(model, LinkedModel) else seat.response
        amplitude = None if settings.classifies else prior_std(model, scale)
        members.append(
            Member(name=choice.name, weight=seat.weight, model=model, response=response, amplitude=amplitude)
        )
    committee = Committee(members)
    if seats[0].choice.approximation in ("nystrom", "local"):
        return committee, solved[0].warning
    return committee, shortfall(
        committee, np.ones(len(scale)) if settings.classifies else scale, settings.tol
    )


def shortfall(committee: Committee, scale: np.ndarray, tol: float) -> str | None:
    """A warning, if the certificate is not within `tol * scale`."""
    certificate = committee.certificate
    missed = ~(certificate <= tol * scale)
    if not missed.any():
        return None
    reached = (certificate[missed] / scale[missed]).max()
    return (
        f"Predictions are certified only to {reached:.3g} * std(y), not to tol={tol:g}. "
        "The problem is ill-conditioned: raise tol."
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
