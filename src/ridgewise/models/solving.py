"""From rows and fixed hyperparameters to a model."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ridgewise.engines import Engine
from ridgewise.kernels import Kernel, Linear
from ridgewise.models.base import Model
from ridgewise.models.exact import ExactModel
from ridgewise.models.local import LocalModel
from ridgewise.models.nystrom import NystromModel
from ridgewise.models.primal import PrimalModel
from ridgewise.models.training_rows import CallersRows, TrainingRows
from ridgewise.solvers.exact import Method
from ridgewise.solvers.primal import primal_bytes
from ridgewise.solvers.problem import Problem, weighted_mean
from ridgewise.solvers.spectrum import Spectrum
from ridgewise.uncertainty.bounds import target_scale

log = logging.getLogger("ridgewise")

# Past this many features a direct solve in the primal loses to iterating with cheap products.
_PRIMAL_FEATURES = 10_000
_BETWEEN_POINTS = 128


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Which model to fit and how accurately. The fields mean what `KernelRidge`'s parameters do."""

    kernel: Kernel | None
    alpha: Any
    approximation: str | None = None
    rank: int | str = "auto"
    landmarks: Any = "rpcholesky"
    n_neighbors: int = 50
    center_y: bool = False
    tol: float = 1e-3
    method: Method = field(default_factory=Method)


@dataclass(frozen=True)
class Solved:
    """A model, and what its user must be told if the solve missed `tol`.

    `kept` lists the rows that count, unless all do. With a warning, `between_rows` may be the pointwise
    bound on a sample of points among the training rows, in stds of the targets.
    """

    model: Model
    warning: str | None
    kept: np.ndarray | None = None
    between_rows: float = np.inf


def counted_rows(weights: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Whether each row counts. A weight so small that alpha / weight overflows is as good as zero."""
    return weights > alpha.max() * 1e-300


def solve(
    engine: Engine,
    recipe: Recipe,
    X: Any,
    Y: np.ndarray,
    weights: np.ndarray,
    *,
    start: np.ndarray | None = None,
    spectrum: Spectrum | None = None,
) -> Solved:
    """Fit the recipe to rows in memory. A model that holds its rows holds X itself, not a copy.

    An exact solve is quicker with coefficients to `start` from, shaped like Y, or with the `spectrum` of
    the rows that count.
    """
    problem = Problem(recipe.kernel, X, Y, weights, np.full(Y.shape[1], recipe.alpha, np.float64))
    counted = counted_rows(weights, problem.alpha)
    kept = None if counted.all() or not counted.any() else np.flatnonzero(counted)
    if kept is not None:
        problem = problem.take(kept)
        start = None if start is None else start[kept]
    scale = target_scale(problem.Y, problem.weights)
    offset = weighted_mean(problem.Y, problem.weights) if recipe.center_y else np.zeros(len(scale))
    problem = problem.with_targets(problem.Y - offset)
    if recipe.approximation == "nystrom":
        given = None if kept is None else (X, Y - offset, weights * counted)
        rows = CallersRows(engine, problem.X, problem.Y, problem.weights, given)
        solved = solve_nystrom(rows, recipe, offset, scale)
        return Solved(solved.model, solved.warning, kept)

    log.info("Solving for %s rows", f"{len(problem):,}")
    model: Model
    if recipe.approximation == "local":
        model = LocalModel.of(engine, problem, offset, recipe.n_neighbors)
    elif _suits_primal(engine, problem, recipe.method):
        model = PrimalModel.of(engine, problem, offset, recipe.tol * scale)
    else:
        model = ExactModel.of(engine, problem, offset, recipe.tol * scale, recipe.method, start, spectrum)
    warning = _uncertified(model, recipe, scale)
    between = None if warning is None else _bound_between_rows(engine, model)
    if warning is None or between is None:
        return Solved(model, warning, kept)
    reached = np.max(between / np.maximum(scale, np.finfo(np.float64).tiny))
    warning += (
        f" That is for any point, however far out. On a sample of points between the training rows the bound "
        f"is {reached:.3g} * std(y), and error_bound(X) gives each prediction's own."
    )
    return Solved(model, warning, kept, between_rows=float(reached))


def solve_nystrom(rows: TrainingRows, recipe: Recipe, offset: np.ndarray, scale: np.ndarray) -> Solved:
    """Fit a Nyström model to rows wherever they are. Their targets are less `offset` already."""
    assert recipe.kernel is not None
    log.info("Solving for %s rows", f"{rows.count:,}")
    alpha = np.full(len(scale), recipe.alpha, np.float64)
    model, shortfall = NystromModel.of(
        rows, offset, recipe.kernel, alpha, recipe.tol * scale, recipe.method, recipe.rank, recipe.landmarks
    )
    if shortfall <= 1:
        return Solved(model, None)
    return Solved(
        model,
        f"The Nyström solve stopped after {model.iterations} iterations, {shortfall:.3g} times further "
        "from its solution than tol allows. Raise max_iter, alpha or tol.",
    )


def _suits_primal(engine: Engine, problem: Problem, method: Method) -> bool:
    rows, features = problem.X.shape
    if not isinstance(problem.kernel, Linear) or method.solver == "iterative" or features >= rows:
        return False
    if method.solver == "direct" or not problem.alpha.all():
        return True
    return features <= _PRIMAL_FEATURES and engine.fits(primal_bytes(features))


def _bound_between_rows(engine: Engine, model: Model) -> np.ndarray | None:
    """By output, the largest bound at midpoints of random pairs of rows, after a direct solve in the dual."""
    if not isinstance(model, ExactModel) or model.solver != "direct" or model.problem.kernel is None:
        return None
    first, second = np.random.default_rng(0).integers(len(model.problem), size=(2, _BETWEEN_POINTS))
    # On a copy, so that the model does not keep the factor.
    return replace(model).error_bound(engine, model.points[first] / 2 + model.points[second] / 2).max(axis=0)


def _uncertified(model: Model, recipe: Recipe, scale: np.ndarray) -> str | None:
    certificate = model.certificate
    missed = ~np.isinf(certificate) & ~(certificate <= recipe.tol * scale)
    if not missed.any():
        return None
    stopped = model.solver == "iterative" and model.iterations >= (recipe.method.max_iter or np.inf)
    return (
        f"Predictions are certified only to {(certificate[missed] / scale[missed]).max():.3g} "
        f"* std(y), not to tol={recipe.tol:g}. "
        + ("Raise max_iter." if stopped else "The problem is ill-conditioned: raise alpha or tol.")
    )
