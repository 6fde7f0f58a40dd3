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
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.kernels import Kernel
from ridgewise.models.base import Model, RowModel
from ridgewise.models.committee import Committee, Member
from ridgewise.models.linked import LinkedModel
from ridgewise.models.responses import Calibrated, Response
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.problem import Problem, RidgeSystem
from ridgewise.uncertainty.bounds import target_scale

# These differ from split to split, so each split's own is worth a seat.
FLEXIBLE = ("tuned", "components")
# A linear part makes a new point's bound grow with its norm, so members are solved more tightly than asked.
_HEADROOM = 0.4
_USUAL_TOL, _RIDGE_GROWTHS = 1e-3, 10.0 ** np.arange(1, 8)
# At the edge of the data the pointwise bound is several times that between the rows.
_BETWEEN_SHARE = 0.1
_PROBES, _PROBE_NEIGHBOUR = 200, 4
_HARMLESS_SHARE, _HARMLESS_CHANGE = 0.1, 1e-5
_ROUNDING_RIDGE = 2e-16

# X, Y and weights.
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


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
            key = choice.name, choice.link, number if choice.name in FLEXIBLE else 0
            seat = seats.get(key, Seat(choice, 0.0, alpha, response, _error(trial, choice)))
            seats[key] = replace(seat, weight=seat.weight + float(weight) / len(serving))
    return sorted((seat for seat in seats.values() if seat.weight), key=lambda seat: -seat.weight)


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
        if seat.choice.approximation or len(Y) > recipe.method.direct_rows:
            return solve(engine, recipe, X, Y, weights)
        if settings.noise is None:
            return _certifiable(engine, recipe, (X, Y, weights), seat.error)
        if not np.any(settings.noise):
            recipe = replace(recipe, alpha=_least_ridge(engine, seat, X, weights))
        return solve(engine, recipe, X, Y, weights)
    return Solved(
        _solve_linked(engine, seat.choice.kernel, seat.alpha, link, (X, Y, weights), settings.tol), None
    )


def _certifiable(engine: Engine, recipe: Recipe, arrays: Arrays, error: float) -> Solved:
    """A direct solve, with its ridge raised if that certifies it and costs little of its held-out `error`.

    That is judged at the default tolerance, so that the user's never changes the model.
    """
    X, Y, weights = arrays
    recipe = replace(recipe, tol=min(recipe.tol, _USUAL_TOL))
    first = solved = solve(engine, recipe, *arrays)
    for growth in _RIDGE_GROWTHS:
        if solved.warning is None or solved.between_rows <= _BETWEEN_SHARE * _USUAL_TOL:
            return solved
        solved = solve(engine, replace(recipe, alpha=recipe.alpha * growth), *arrays)
        # Points like new rows: halfway to a near neighbour, and not in the voids between clusters.
        neighbours = NeighbourSearch(X).nearest(engine, X[:_PROBES], min(len(X), _PROBE_NEIGHBOUR))[:, -1]
        probes = X[:_PROBES] / 2 + X[neighbours] / 2
        change = solved.model.predict(engine, probes) - first.model.predict(engine, probes)
        change /= target_scale(Y, weights) + 1e-300
        if np.sqrt(np.mean(change**2)) > max(_HARMLESS_SHARE * error, _HARMLESS_CHANGE):
            break
    return first


def _least_ridge(engine: Engine, seat: Seat, X: np.ndarray, weights: np.ndarray) -> float:
    """To interpolate: the smallest of a few ridges at which rounding leaves the matrix positive definite."""
    operator = engine.operator(seat.choice.kernel, X)
    alpha = _ROUNDING_RIDGE * np.sqrt(len(X)) * operator.diagonal().max() * weights.max()
    while (
        alpha < seat.alpha
        and DirectSolver(RidgeSystem(operator, alpha / 2 / weights), checked=False).factor is None
    ):
        alpha *= 10
    return min(alpha, seat.alpha)


def solve_again(
    engine: Engine, member: Member, arrays: Arrays, recipe: Recipe, start: np.ndarray | None = None
) -> Solved:
    """The member's model of other rows. The recipe gives its kernel, and how to solve it."""
    if member.link != "identity":
        assert recipe.kernel is not None
        return Solved(
            _solve_linked(engine, recipe.kernel, member.alpha, member.link, arrays, recipe.tol, start), None
        )
    recipe = replace(recipe, center_y=True, tol=_member_tol(recipe.tol, member.response))
    return solve(engine, recipe, *arrays, start=start)


def _solve_linked(
    engine: Engine,
    kernel: Kernel,
    alpha: Any,
    link: str,
    arrays: Arrays,
    tol: float,
    start: np.ndarray | None = None,
) -> LinkedModel:
    """Solve until logits are within `tol`, or means within `tol * std(y)`."""
    X, Y, weights = arrays
    Y, tolerance = linked_targets(link, Y), _HEADROOM * tol
    if link == "log":
        # No fitted mean is far above the largest target.
        tolerance *= target_scale(Y, weights)[0] / Y.max()
    return LinkedModel.of(
        engine, Problem(kernel, X, Y, weights, np.full(Y.shape[1], alpha)), link, tolerance, start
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
        response = response_of(choice.link, model.fitted) if isinstance(model, LinkedModel) else seat.response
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
    reached = np.max(committee.certificate / (1 if scale is None else scale + 1e-300))
    doubted = [each for each in solved if each.warning]
    if reached <= tol or (doubted and all(each.between_rows <= _BETWEEN_SHARE * tol for each in doubted)):
        return None
    unit, between = (
        " * std(y)" * (scale is not None),
        max((each.between_rows for each in doubted), default=np.inf),
    )
    nearer = f" Between the training rows the bound is about {between:.3g}{unit}." * bool(
        np.isfinite(between)
    )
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
