"""Solving one member on all its rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from ridgewise.auto.study import linked_targets, response_of
from ridgewise.engines import Engine
from ridgewise.engines.neighbours import NeighbourSearch
from ridgewise.kernels import Kernel
from ridgewise.models.base import Model
from ridgewise.models.committee import Member
from ridgewise.models.linked import LinkedModel
from ridgewise.models.responses import Calibrated, Response
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.problem import Problem, RidgeSystem
from ridgewise.uncertainty.bounds import target_scale

# A linear part makes a new point's bound grow with its norm, so members are solved more tightly than asked.
_HEADROOM = 0.4
_USUAL_TOL, _RIDGE_GROWTHS = 1e-3, 10.0 ** np.arange(1, 8)
# At the edge of the data the pointwise bound is several times that between the rows.
BETWEEN_SHARE = 0.1
_PROBES, _PROBE_NEIGHBOUR = 200, 4
_HARMLESS_SHARE, _HARMLESS_CHANGE = 0.1, 1e-5
_ROUNDING_RIDGE = 2e-16

# X, Y and weights.
Arrays = tuple[np.ndarray, np.ndarray, np.ndarray]


def member_tol(tol: float, response: Response) -> float:
    """What least squares is solved to, for the committee to meet `tol`."""
    return _HEADROOM * tol / (response.link.slopes.max() if isinstance(response, Calibrated) else 1)


def response_after(model: Model, response: Response) -> Response:
    """The same response, except that the ceiling of a log link is that of the model's own rows."""
    if isinstance(model, LinkedModel) and model.link == "log":
        return response_of(model.link, model.fitted)
    return response


def solve_certifiably(engine: Engine, recipe: Recipe, arrays: Arrays, error: float) -> Solved:
    """A direct solve, with its ridge raised if that certifies it and costs little of its held-out `error`.

    That is judged at the default tolerance, so that the user's never changes the model.
    """
    X, Y, weights = arrays
    scale = target_scale(Y, weights) + 1e-300
    recipe = replace(recipe, tol=min(recipe.tol, _USUAL_TOL))
    first = solved = solve(engine, recipe, *arrays)
    for growth in _RIDGE_GROWTHS:
        everywhere = (solved.model.solve_error <= _USUAL_TOL * scale).all()
        if everywhere or solved.between_rows <= BETWEEN_SHARE * _USUAL_TOL:
            return solved
        solved = solve(engine, replace(recipe, alpha=recipe.alpha * growth), *arrays)
        # Points like new rows: halfway to a near neighbour, and not in the voids between clusters.
        neighbours = NeighbourSearch(X).nearest(engine, X[:_PROBES], min(len(X), _PROBE_NEIGHBOUR))[:, -1]
        probes = X[:_PROBES] / 2 + X[neighbours] / 2
        change = (solved.model.predict(engine, probes) - first.model.predict(engine, probes)) / scale
        if np.sqrt(np.mean(change**2)) > max(_HARMLESS_SHARE * error, _HARMLESS_CHANGE):
            break
    return first


def least_ridge(engine: Engine, kernel: Kernel, tuned: float, X: np.ndarray, weights: np.ndarray) -> float:
    """To interpolate: about the smallest ridge at which rounding leaves the matrix positive definite."""
    operator = engine.operator(kernel, X)
    alpha = _ROUNDING_RIDGE * np.sqrt(len(X)) * operator.diagonal().max() * weights.max()
    while alpha < tuned:
        if DirectSolver(RidgeSystem(operator, alpha / 2 / weights), checked=False).factor is not None:
            break
        alpha *= 10
    return min(alpha, tuned)


def solve_again(
    engine: Engine, member: Member, arrays: Arrays, recipe: Recipe, start: np.ndarray | None = None
) -> Solved:
    """The member's model of other rows. The recipe gives its kernel, and how to solve it."""
    if member.link != "identity":
        assert recipe.kernel is not None
        return Solved(
            solve_linked(engine, recipe.kernel, member.alpha, member.link, arrays, recipe.tol, start), None
        )
    recipe = replace(recipe, center_y=True, tol=member_tol(recipe.tol, member.response))
    return solve(engine, recipe, *arrays, start=start)


def solve_linked(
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
