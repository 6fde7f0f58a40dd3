"""Where the training rows are, as the pipeline sees it, and the case where all are in memory."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ridgewise.auto.choice import exact_rows
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.models.solving import Recipe, Solved, solve
from ridgewise.tables.batch import Batch
from ridgewise.tables.encoding import Encoding
from ridgewise.uncertainty.bounds import target_scale, varies

# An Auto fit in memory peaks at about this many times the size of its table.
WORKING_COPIES = 10
# A somewhat larger ridge costs little, and shrinks the solve's rounding. A far larger one undoes the tuning.
_MOST_RIDGE_GROWTH = 20
# A few rows give the same constant as all of them.
_CONSTANT_ROWS = 100


@dataclass(frozen=True)
class Final:
    """The model of all rows, the encoding that it expects, and the trials that describe it best."""

    solved: Solved
    encoding: Encoding
    trials: list[Trial]


class RowSource(Protocol):
    """All the training rows, of which the pipeline holds `batch` in memory to tune on."""

    @property
    def batch(self) -> Batch: ...

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Rows of the batch as positions among all rows."""

    def renumbered(self, cv: Any) -> Any:
        """The user's `cv`, for the rows of the batch."""

    def candidates(self, engine: Engine, sample: Sample, settings: Settings) -> tuple[str | None, ...]:
        """The kinds of model that are wanted and affordable: None for exact, or approximations."""

    def solve(self, engine: Engine, sample: Sample, trials: list[Trial], settings: Settings) -> Final:
        """Fit the first trial's choice to all rows."""


@dataclass(frozen=True)
class MemorySource:
    """Rows that are all in the batch. A cluster's engine may be given for the final `solver`."""

    batch: Batch
    solver: Engine | None = None

    def positions(self, rows: np.ndarray) -> np.ndarray:
        return rows

    def renumbered(self, cv: Any) -> Any:
        return cv

    def candidates(self, engine: Engine, sample: Sample, settings: Settings) -> tuple[str | None, ...]:
        if settings.approximation != "auto":
            return (settings.approximation,)
        return (None,) if len(sample.X) <= exact_rows(engine) else ("local", "nystrom", "subset")

    def solve(self, engine: Engine, sample: Sample, trials: list[Trial], settings: Settings) -> Final:
        arrays = sample.X, sample.rows.Y, sample.rows.weights
        if trials[0].choice.approximation == "subset":
            kept = np.random.default_rng(settings.seed).permutation(len(sample.X))[: exact_rows(engine)]
            arrays = arrays[0][kept], arrays[1][kept], arrays[2][kept]
        elif not varies(sample.rows.Y).any():
            arrays = arrays[0][:_CONSTANT_ROWS], arrays[1][:_CONSTANT_ROWS], arrays[2][:_CONSTANT_ROWS]
        solved = solve_certified(self.solver or engine, final_recipe(sample, trials[0], settings), *arrays)
        return Final(solved, sample.learned.encoding, trials)


def final_recipe(sample: Sample, tuned: Trial, settings: Settings) -> Recipe:
    """The ridge is the noise over the signal, so in a sum of squares it does not grow with the rows."""
    choice = tuned.choice
    return settings.recipe(choice.kernel, choice.alpha * sample.usual_weight, **choice.options)


def solve_certified(
    engine: Engine, recipe: Recipe, X: np.ndarray, Y: np.ndarray, weights: np.ndarray
) -> Solved:
    """Solve, and once more with a larger ridge if that is all it takes to meet `tol`."""
    solved = solve(engine, recipe, X, Y, weights)
    reached = np.nan_to_num(solved.model.solve_error / (target_scale(Y, weights) + 1e-300), posinf=0)
    shortfall = float(reached.max() / recipe.tol)
    if 1 < shortfall < _MOST_RIDGE_GROWTH:
        return solve(engine, replace(recipe, alpha=recipe.alpha * 1.5 * shortfall), X, Y, weights)
    return solved
