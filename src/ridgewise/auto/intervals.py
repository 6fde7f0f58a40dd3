"""An Auto regressor's intervals, and their calibration on the rows that it set aside."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ridgewise.auto.clusters import cluster_folds
from ridgewise.auto.horizon import without_luck
from ridgewise.auto.noise import noise_model, predicted_noise
from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.auto.views import View
from ridgewise.engines import Engine
from ridgewise.models.base import RowModel
from ridgewise.models.committee import Committee
from ridgewise.models.local import LocalModel
from ridgewise.models.nystrom import NystromModel
from ridgewise.solvers.local import nearest_columns
from ridgewise.solvers.problem import Problem
from ridgewise.tuning.splits import Fold
from ridgewise.uncertainty.intervals import (
    NEIGHBOURS,
    Scores,
    conformal_scores,
    independent_rows,
    surroundings,
)
from ridgewise.uncertainty.spread import Spread, Surroundings

# A model that does not hold the sample's rows keeps this many, to judge a new point's surroundings by.
ANCHORS = 3000
_BATCH_CELLS = 100_000
_PILE_ROWS, _PILE_SHARE = 20, 0.01
# The level at which new clusters are compared with known ones. A spread's own scores are near one there.
_LEVEL, _LEAST_SCORE = 0.9, 0.1


@dataclass(frozen=True)
class Intervals:
    """Widths are in units of `scale`. They follow the prediction, the `noise` model, and the nearest
    `anchors`, whose targets are in `unit`.

    `support`, (2, outputs), has the ends at which targets pile up, as ratings do, and inf elsewhere.
    Only models of format 1 have `repeat_scores`: the errors to expect at exactly a training point.
    """

    anchors: LocalModel
    unit: np.ndarray
    noise: NystromModel | None
    spread: Spread
    scores: Scores
    scale: np.ndarray
    support: np.ndarray
    repeat_scores: Scores | None = None

    @classmethod
    def calibrated(
        cls, engine: Engine, sample: Sample, trials: list[Trial], committee: Committee
    ) -> tuple[Self, np.ndarray, np.ndarray]:
        """Shaped on the check rows and sized on the calibration rows.

        Also returns the calibration rows' spreads, and the check rows' scores.
        """
        tuned, scale = trials[0], trials[0].study.scale
        whole, holds_rows = _all_rows(engine, sample, committee)
        anchors = _holding(whole if holds_rows else whole.take(tuned.plan.training[-ANCHORS:]))
        # Other plans calibrate on the rows that it learns from.
        noise = noise_model(engine, tuned, View.of(sample.learned.encoding)) if len(trials) == 1 else None

        def around(trial: Trial, calibration: bool) -> tuple[np.ndarray, np.ndarray, Surroundings]:
            rows, predicted = trial.predicted(calibration)
            # A held-out row must see its surroundings as a new one will: all other rows, or other groups'.
            if holds_rows and trial.plan.exchangeable:
                near = _nearby(anchors, scale, engine, whole.X[rows], rows)[0]
            else:
                folds = trial.study.folds(calibration) or [Fold(trial.plan.training, rows)]
                most = None if holds_rows else ANCHORS
                pools = [_holding(whole.take(fold.inner[::-1][:most])) for fold in folds]
                pairs = zip(pools, folds, strict=True)
                near = np.vstack(
                    [_nearby(pool, scale, engine, whole.X[fold.validation])[0] for pool, fold in pairs]
                )
            loud = predicted_noise(engine, noise, trial.study.task.X[rows])
            return rows, predicted, Surroundings(near[:, :1], near[:, 1:], loud, predicted / scale)

        def gathered(some: list[Trial], calibration: bool) -> tuple[np.ndarray, np.ndarray, Surroundings]:
            rows, predicted, nearby = zip(*(around(trial, calibration) for trial in some), strict=True)
            return np.concatenate(rows), np.vstack(predicted), Surroundings.stacked(list(nearby))

        calibrating = [trial for trial in trials if len(trial.plan.calibration)]
        checking = [trial for trial in trials if trial.choices[0].check is not None]
        Y, ridge = sample.of_leaders(sample.rows.Y), float(np.median(whole.alpha) / sample.usual_weight)
        rows, predicted, nearby = gathered(checking or calibrating, calibration=not checking)
        relative = sum(member.weight for member in committee.members if member.link == "log")
        evidence = len(np.unique(rows)) if checking else 0
        errors, seen = (Y[rows] - predicted) / scale, nearby
        if sample.rows.moments is not None:
            times = sample.of_leaders(sample.rows.moments)
            errors = without_luck(checking or calibrating, not checking, times, errors)
            seen = Surroundings.stacked([nearby, nearby])
        spread = Spread.fitted(seen, errors, ridge, Y.min(axis=0) / scale, evidence, relative)
        if holds_rows and checking and tuned.plan.exchangeable:
            spread = _for_new_clusters(engine, tuned, anchors, noise, spread, nearby, errors)
        apart = np.vstack([trial.disagreement(not checking) for trial in checking or calibrating])
        earlier = conformal_scores(Y[rows] - predicted, np.hypot(spread(nearby) * scale, apart))
        rows, predicted, nearby = gathered(calibrating, calibration=True)
        spreads = np.hypot(
            spread(nearby) * scale, np.vstack([trial.disagreement(True) for trial in calibrating])
        )
        scores = conformal_scores(sample.actual[rows] - predicted, spreads)
        ranked = Scores.of(scores, independent_rows(scores, sample.units[rows]))
        if sample.rows.moments is not None:
            # The latest period may have been a calm one, and the next need not be.
            ranked = ranked.at_least(earlier)
        return cls(anchors, scale, noise, spread, ranked, scale, _support(Y)), spreads, earlier

    def reaches(
        self, engine: Engine, X: np.ndarray, predicted: np.ndarray, apart: np.ndarray, level: float
    ) -> np.ndarray:
        """(2, rows, outputs): how far the interval reaches below and above, in the targets' units."""
        spreads, seen = self.spreads(engine, X, predicted, apart)
        reaches = spreads * self.scores.quantile(level)
        if self.repeat_scores is not None:
            reaches[:, seen] = np.minimum(reaches[:, seen], self.repeat_scores.quantile(level) * self.scale)
        return reaches

    def spreads(
        self, engine: Engine, X: np.ndarray, predicted: np.ndarray, apart: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a quantile of the scores multiplies, and whether each row is one of the anchors.

        It includes how far `apart` the members are: they may agree near the data, and part ways beyond it.
        """
        spreads, seen = np.empty((2, *predicted.shape)), np.empty(len(X), bool)
        for rows in np.array_split(np.arange(len(X)), min(len(X), predicted.size // _BATCH_CELLS + 1)):
            near, seen[rows] = _nearby(self.anchors, self.unit, engine, X[rows])
            loud = predicted_noise(engine, self.noise, X[rows])
            spreads[:, rows] = self.spread(
                Surroundings(near[:, :1], near[:, 1:], loud, predicted[rows] / self.scale)
            )
        return np.hypot(spreads * self.scale, apart), seen


def _for_new_clusters(
    engine: Engine,
    trial: Trial,
    anchors: LocalModel,
    noise: NystromModel | None,
    spread: Spread,
    nearby: Surroundings,
    errors: np.ndarray,
) -> Spread:
    """A spread, fitted to `errors` of rows beside their like, that also holds for rows of a new cluster."""
    search, study, vote = anchors.search(engine), trial.study, trial.honest_vote
    folds = [] if search is None else cluster_folds(engine, search, trial.plan)
    if not folds:
        return spread
    parts, far_errors = [], []
    for fold in folds:
        X, pool = study.task.X[fold.validation], _holding(anchors.problem.take(fold.inner))
        each = [
            study.predictor(choice, fold.inner)(X) if weight else np.zeros((len(X), len(study.scale)))
            for choice, weight in zip(trial.choices, vote.weights, strict=True)
        ]
        predicted = study.in_units(vote(each)) / study.scale
        near = _nearby(pool, study.scale, engine, anchors.problem.X[fold.validation])[0]
        parts.append(Surroundings(near[:, :1], near[:, 1:], predicted_noise(engine, noise, X), predicted))
        far_errors.append(study.Y[fold.validation] / study.scale - predicted)
    far = Surroundings.stacked(parts)
    usual = np.quantile(conformal_scores(errors, spread(nearby)), _LEVEL, axis=0)
    needed = np.quantile(conformal_scores(np.vstack(far_errors), spread(far)), _LEVEL, axis=0)
    return spread.steepened(nearby, far, needed / np.maximum(usual, _LEAST_SCORE))


def _support(Y: np.ndarray) -> np.ndarray:
    ends = np.array([Y.min(axis=0), Y.max(axis=0)])
    piled_up = (ends[:, None] == Y).sum(axis=1) >= max(_PILE_ROWS, _PILE_SHARE * len(Y))
    return np.where(piled_up, ends, [[-np.inf], [np.inf]])


def _all_rows(engine: Engine, sample: Sample, committee: Committee) -> tuple[Problem, bool]:
    """The leaders under a member's kernel, and whether to keep them all, as the committee does anyway."""
    with_metric = (each for each in committee.members if engine.operator(each.kernel, sample.X[:1]).metric())
    member = next(with_metric, committee.heaviest)
    model, Y = member.model, sample.rows.Y
    holds_rows = isinstance(model, RowModel) and model.points is sample.X
    if isinstance(model, RowModel) and holds_rows and len(Y) == len(sample) and member.link == "identity":
        return model.problem, True  # the very same arrays, so that they are held and saved once
    # Under a log link the ridge is in the targets' units.
    alpha = model.hyperparameters[1] / (np.exp(model.offset) if member.link == "log" else 1)
    problem = Problem(member.kernel, sample.X, Y - Y[0], sample.rows.weights, alpha)
    if len(Y) == len(sample):
        return problem, holds_rows
    return replace(problem.take(sample.leaders), weights=sample.weights), holds_rows


def _holding(problem: Problem) -> LocalModel:
    offset = np.zeros(len(problem.alpha))
    return LocalModel(offset=offset, solver="direct", iterations=1, problem=problem, n_neighbors=NEIGHBOURS)


def _nearby(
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
    nearby = surroundings(
        test, neighbours, problem.Y[neighbours] / unit, np.median(problem.alpha) / problem.weights
    )
    return nearby, (problem.X[neighbours[:, 0]] == X).all(axis=1)
