"""Calibrating an Auto regressor's intervals on the rows that it set aside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.engines import Engine
from ridgewise.estimators.auto import Outcome
from ridgewise.estimators.fits.local import LocalFit
from ridgewise.estimators.kernel_ridge import KernelRidge
from ridgewise.solvers.local import nearest_columns
from ridgewise.solvers.problem import Problem
from ridgewise.uncertainty.intervals import NEIGHBOURS, Scores, Spread, surroundings

# A model that keeps no rows keeps this many, to judge a new point's surroundings by.
_ANCHORS = 3000


@dataclass(frozen=True)
class Intervals:
    """`anchors` holds rows as the tuner saw them, and `scale` is the targets' unit there.

    Where rows recur, `repeat_scores` are the errors to expect at a point that was seen in training.
    """

    anchors: LocalFit
    spread: Spread
    scores: Scores
    repeat_scores: Scores | None
    scale: np.ndarray

    @classmethod
    def calibrated(cls, outcome: Outcome, model: KernelRidge) -> tuple[Self, np.ndarray, np.ndarray]:
        """Also returns the calibration rows' spreads, and each output's typical roughness."""
        task, plan, choice = outcome.task, outcome.plan, outcome.choice
        assert choice.check is not None and choice.calibration is not None
        keeps_rows = choice.approximation in (None, "local")
        # With the model's own array, the rows are held and saved once.
        X, alpha = model.X_fit_ if keeps_rows else task.X, np.full(task.Y.shape[1], choice.alpha)
        whole = Problem(choice.kernel, X, task.Y, task.weights, alpha)
        folds = plan.check_folds(None if keeps_rows else _ANCHORS, watch=True)
        anchors, by_fold = _holding(whole if keeps_rows else whole.take(folds[0].inner)), []
        # A held-out row must see its surroundings as a new one will: all other rows, or its fold's.
        among_all = keeps_rows and plan.exchangeable
        for fold in folds:
            others = anchors if among_all else _holding(whole.take(fold.inner))
            rows = np.concatenate([fold.validation, fold.watched])
            nearby, _ = _surroundings(others, task.engine, task.X[rows], rows if among_all else None)
            by_fold.append(np.split(nearby, [len(fold.validation)]))
        near_check, near_calibration = (np.vstack(each) for each in zip(*by_fold, strict=True))
        spread = Spread.fitted(near_check, choice.check - task.Y[plan.check], choice.alpha)
        spreads, held = spread(near_calibration), plan.calibration
        errors = np.abs(choice.calibration - task.Y[held])
        repeat_scores = _repeat_scores(outcome, model) if among_all else None
        # Coverage counts rows, whatever their weight. Copies have scores of their own, where they recur.
        counts = outcome.rows.copies[held] if repeat_scores is None else np.ones(len(held))
        intervals = cls(anchors, spread, Scores.of(errors / spreads, counts), repeat_scores, outcome.scale)
        return intervals, spreads * outcome.scale, near_check[:, 1:].mean(axis=0)

    def half_widths(self, engine: Engine, X: np.ndarray, level: float) -> np.ndarray:
        halves = []
        for batch in np.array_split(X, min(len(X), len(X) * len(self.scale) // 100_000 + 1)):
            nearby, seen = _surroundings(self.anchors, engine, batch)
            half = self.spread(nearby) * self.scores.quantile(level)
            if self.repeat_scores is not None:
                half[seen] = np.minimum(half[seen], self.repeat_scores.quantile(level))
            halves.append(half)
        return np.vstack(halves) * self.scale


def _repeat_scores(outcome: Outcome, model: KernelRidge) -> Scores | None:
    """A row with a copy is an example of a new row that the training rows already hold."""
    rows = outcome.rows
    if not rows.recur:
        return None
    repeated = np.flatnonzero(rows.copies > 1)
    repeated = repeated[:: len(repeated) // 4000 + 1]
    errors = np.abs(model.predict(rows.X[repeated]) - rows.Y[repeated]) / outcome.scale
    # One copy fewer would have left at most this much more error.
    copies = rows.copies[repeated, None]
    return Scores.of(errors * copies / (copies - 1), copies[:, 0])


def _holding(problem: Problem) -> LocalFit:
    return LocalFit(solver="direct", iterations=1, problem=problem, n_neighbors=NEIGHBOURS)


def _surroundings(
    anchors: LocalFit, engine: Engine, X: np.ndarray, own: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """`surroundings`, and whether each point is one of the anchors. `own` says which they are, to skip."""
    problem, search = anchors.problem, anchors.search(engine)
    if search is None:
        return np.ones((len(X), 1 + problem.Y.shape[1])), np.zeros(len(X), bool)
    test = anchors.operator(engine).cross(X)
    neighbours = nearest_columns(test, NEIGHBOURS + (own is not None), search)
    if own is not None:  # a point must not see its own target
        last = np.argsort(neighbours == own[:, None], axis=1, kind="stable")
        neighbours = np.take_along_axis(neighbours, last[:, :-1], axis=1)
    nearby = surroundings(test, neighbours, problem.Y, problem.alpha[0] / problem.weights)
    return nearby, (problem.X[neighbours[:, 0]] == X).all(axis=1)
