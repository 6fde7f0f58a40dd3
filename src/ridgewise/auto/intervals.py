"""An Auto regressor's intervals, and their calibration on the rows that it set aside."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.models.base import Model, RowModel
from ridgewise.models.local import LocalModel
from ridgewise.solvers.local import nearest_columns
from ridgewise.solvers.problem import Problem
from ridgewise.uncertainty.intervals import NEIGHBOURS, Scores, Spread, independent_rows, surroundings

# A model that does not hold the sample's rows keeps this many, to judge a new point's surroundings by.
_ANCHORS = 3000
_BATCH_CELLS = 100_000


@dataclass(frozen=True)
class Intervals:
    """Widths are in units of `scale`, and follow the nearest `anchors`, whose targets are in `unit`.

    Only models of format 1 have `repeat_scores`: the errors to expect at exactly a training point.
    """

    anchors: LocalModel
    unit: np.ndarray
    spread: Spread
    scores: Scores
    scale: np.ndarray
    repeat_scores: Scores | None = None

    @classmethod
    def calibrated(
        cls, engine: Engine, sample: Sample, trials: list[Trial], model: Model, predicted: np.ndarray
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """`predicted` is for the trials' calibration rows. Also returns their spreads and roughness."""
        tuned = trials[0]
        whole, holds_rows = _all_rows(sample, model)
        most = None if holds_rows else _ANCHORS
        anchors = _holding(whole if holds_rows else whole.take(tuned.plan.training[-_ANCHORS:]))

        def nearby(training: np.ndarray, rows: np.ndarray) -> np.ndarray:
            # A held-out row must see its surroundings as a new one will: all other rows, or other groups'.
            if holds_rows and tuned.plan.exchangeable:
                return _surroundings(anchors, tuned.scale, engine, whole.X[rows], rows)[0]
            others = _holding(whole.take(training[::-1][:most]))
            return _surroundings(others, tuned.scale, engine, whole.X[rows])[0]

        calibrating = [trial.plan for trial in trials if len(trial.plan.calibration)]
        rows = np.concatenate([plan.calibration for plan in calibrating])
        near_calibration = np.vstack([nearby(plan.training, plan.calibration) for plan in calibrating])
        if tuned.choice.check is None:
            spread = Spread.usual(near_calibration, tuned.choice.alpha)
        else:
            near_check = np.vstack(
                [nearby(fold.inner[::-1], fold.validation) for fold in tuned.plan.check_folds()]
            )
            errors = tuned.choice.check - tuned.task.Y[tuned.plan.check]
            spread = Spread.fitted(near_check, errors, tuned.choice.alpha)
        spreads = spread(near_calibration) * tuned.scale
        scores = np.abs(predicted - sample.actual[rows]) / spreads
        ranked = Scores.of(scores, independent_rows(scores, sample.units[rows]))
        return (
            cls(anchors, tuned.scale, spread, ranked, tuned.scale),
            spreads,
            near_calibration[:, 1:].mean(axis=0),
        )

    def half_widths(self, engine: Engine, X: np.ndarray, level: float) -> np.ndarray:
        """(rows, outputs), in the targets' units."""
        halves = []
        for batch in np.array_split(X, min(len(X), len(X) * len(self.scale) // _BATCH_CELLS + 1)):
            nearby, seen = _surroundings(self.anchors, self.unit, engine, batch)
            half = self.spread(nearby) * self.scores.quantile(level)
            if self.repeat_scores is not None:
                half[seen] = np.minimum(half[seen], self.repeat_scores.quantile(level))
            halves.append(half)
        return np.vstack(halves) * self.scale


def _all_rows(sample: Sample, model: Model) -> tuple[Problem, bool]:
    """The leaders under the model's kernel, and whether to keep them all, as the model does anyway."""
    holds_rows = isinstance(model, RowModel) and model.points is sample.X
    if isinstance(model, RowModel) and holds_rows and len(model.problem) == len(sample):
        return model.problem, True  # the very same arrays, so that they are held and saved once
    kernel, alpha = model.hyperparameters
    problem = Problem(kernel, sample.X, sample.rows.Y - model.offset, sample.rows.weights, alpha)
    return replace(problem.take(sample.leaders), weights=sample.weights), holds_rows


def _holding(problem: Problem) -> LocalModel:
    offset = np.zeros(len(problem.alpha))
    return LocalModel(offset=offset, solver="direct", iterations=1, problem=problem, n_neighbors=NEIGHBOURS)


def _surroundings(
    anchors: LocalModel, unit: np.ndarray, engine: Engine, X: np.ndarray, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`surroundings`, and whether each point is one of the anchors. `own` says which they are, to skip."""
    problem, search = anchors.problem, anchors.search(engine)
    if search is None:
        return np.ones((len(X), 1 + problem.Y.shape[1])), np.zeros(len(X), bool)
    test = anchors.operator(engine).cross(X)
    neighbours = nearest_columns(test, NEIGHBOURS if own is None else NEIGHBOURS + 1, search)
    if own is not None:  # a point must not see its own target
        last = np.argsort(neighbours == own[:, None], axis=1, kind="stable")
        neighbours = np.take_along_axis(neighbours, last[:, :-1], axis=1)
    nearby = surroundings(test, neighbours, problem.Y[neighbours] / unit, problem.alpha[0] / problem.weights)
    return nearby, (problem.X[neighbours[:, 0]] == X).all(axis=1)
