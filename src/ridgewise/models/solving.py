"""From rows and fixed hyperparameters to a model."""

import logging
from dataclasses import dataclass, field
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
from ridgewise.uncertainty.bounds import target_scale

log = logging.getLogger("ridgewise")

# Past this many features a direct solve in the primal loses to iterating with cheap products.
_PRIMAL_FEATURES = 10_000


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

    `kept` lists the rows that count, unless all do.
    """

    model: Model
    warning: str | None
    kept: np.ndarray | None = None


def solve(engine: Engine, recipe: Recipe, X: Any, Y: np.ndarray, weights: np.ndarray) -> Solved:
    """Fit the recipe to rows in memory. A model that holds its rows holds X itself, not a copy."""
    problem = Problem(recipe.kernel, X, Y, weights, np.full(Y.shape[1], recipe.alpha, np.float64))
    # A weight so small that alpha / weight overflows counts as zero.
    counted = weights > problem.alpha.max() * 1e-300
    kept = None if counted.all() or not counted.any() else np.flatnonzero(counted)
    if kept is not None:
        problem = problem.take(kept)
    scale = target_scale(problem.Y, problem.weights)
    offset = weighted_mean(problem.Y, problem.weights) if recipe.center_y else np.zeros(len(scale))
    problem = problem.with_targets(problem.Y - offset)
    if recipe.approximation == "nystrom":
        solved = solve_nystrom(
            CallersRows(engine, problem.X, problem.Y, problem.weights), recipe, offset, scale
        )
        return Solved(solved.model, solved.warning, kept)

    log.info("Solving for %s rows", f"{len(problem):,}")
    model: Model
    if recipe.approximation == "local":
        model = LocalModel.of(engine, problem, offset, recipe.n_neighbors)
    elif _suits_primal(engine, problem, recipe.method):
        model = PrimalModel.of(engine, problem, offset, recipe.tol * scale)
    else:
        model = ExactModel.of(engine, problem, offset, recipe.tol * scale, recipe.method)
    return Solved(model, _uncertified(model, recipe, scale), kept)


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
