"""Calibrating an Auto regressor's intervals on the rows that it set aside."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.engines import Engine
from ridgewise.estimators.auto import Outcome
from ridgewise.estimators.fits.local import LocalFit
from ridgewise.solvers.problem import Problem
from ridgewise.uncertainty.intervals import Scores, Spread, surroundings

# A Nyström model keeps no rows, so it keeps this many to judge a new point's surroundings by.
_ANCHORS = 3000


@dataclass(frozen=True)
class Intervals:
    """`anchors` holds rows as the tuner saw them, and `scale` is the targets' unit there."""

    anchors: LocalFit
    spread: Spread
    scores: Scores
    scale: np.ndarray

    @classmethod
    def calibrated(cls, outcome: Outcome, X: np.ndarray | None) -> tuple[Self, np.ndarray, np.ndarray]:
        """Also returns the calibration rows' spreads, and each output's typical roughness.

        `X` is the final model's own copy of all the rows, if it has one, so that they are held once.
        """
        task, plan, choice = outcome.task, outcome.plan, outcome.choice
        assert choice.check is not None and choice.calibration is not None
        alpha = np.full(task.Y.shape[1], choice.alpha)
        whole = Problem(choice.kernel, task.X if X is None else X, task.Y, task.weights, alpha)
        folds = plan.check_folds(_ANCHORS if X is None else None, watch=True)
        by_fold = []
        for fold in folds:
            points = task.X[np.concatenate([fold.validation, fold.watched])]
            nearby = _surroundings(_holding(whole.take(np.sort(fold.inner))), task.engine, points)
            by_fold.append(np.split(nearby, [len(fold.validation)]))
        near_check, near_calibration = (np.vstack(each) for each in zip(*by_fold, strict=True))
        spread = Spread.fitted(near_check, choice.check - task.Y[plan.check], choice.alpha)
        spreads = spread(near_calibration)
        scores = Scores.of(
            np.abs(choice.calibration - task.Y[plan.calibration]) / spreads, task.weights[plan.calibration]
        )
        anchors = _holding(whole.take(folds[0].inner) if X is None else whole)
        return (
            cls(anchors, spread, scores, outcome.scale),
            spreads * outcome.scale,
            near_check[:, 1:].mean(axis=0),
        )

    def half_widths(self, engine: Engine, X: np.ndarray, level: float) -> np.ndarray:
        return self.spread(_surroundings(self.anchors, engine, X)) * (
            self.scores.quantile(level) * self.scale
        )


def _holding(problem: Problem) -> LocalFit:
    return LocalFit(solver="direct", iterations=1, problem=problem, n_neighbors=1)


def _surroundings(anchors: LocalFit, engine: Engine, X: np.ndarray) -> np.ndarray:
    problem, operator, search = anchors.problem, anchors.operator(engine), anchors.search(engine)
    noise = problem.alpha[0] / problem.weights
    batches = np.array_split(X, len(X) // 100_000 + 1)
    return np.vstack([surroundings(operator.cross(batch), search, problem.Y, noise) for batch in batches])
