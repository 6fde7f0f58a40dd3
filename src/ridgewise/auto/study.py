"""The rows as one plan's searches see them, and the models that are tried on them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from ridgewise.auto.sample import Sample
from ridgewise.engines import Engine
from ridgewise.kernels import Kernel
from ridgewise.models.responses import Exponential, LogOdds, Response
from ridgewise.models.solving import Recipe, solve
from ridgewise.solvers.likelihoods import LIKELIHOODS
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tuning.leave_one_out import choose_ridges
from ridgewise.tuning.linked import LinkedFoldModel
from ridgewise.tuning.losses import ClassificationLoss, regression_loss
from ridgewise.tuning.objectives import FoldModel, TuningTask
from ridgewise.tuning.splits import Fold, Plan
from ridgewise.uncertainty.bounds import target_scale, varies

# These members differ from split to split, so each split's own is worth a seat.
FLEXIBLE = ("tuned", "rival", "components")
_TRIAL_TOL = 0.05
_RIDGE_FACTORS = 4.0 ** np.arange(-8, 9)
_RIDGE_ROWS, _LEAST_OWN_RIDGE, _LEAST_GAIN = 2000, 1e-7, 0.01

# From encoded rows to predictions.
Predictor = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Choice:
    """A tuned member, with its predictions for the study's check and calibration rows, if it has any.

    They are on the scale of the study's task, except that a link for classes gives logits. `alpha` is one
    number, or one for each output. `rehearsal`
    predicts in the same way, from some of the first part's inner rows.
    """

    name: str
    kernel: Kernel
    alpha: Any
    link: str = "identity"
    check: np.ndarray | None = None
    calibration: np.ndarray | None = None
    rehearsal: Predictor | None = None
    approximation: str | None = None
    # Of a subset.
    rows: int | None = None
    options: dict[str, Any] = field(default_factory=dict)


def _sample(rows: np.ndarray, most: int | None) -> np.ndarray:
    return rows if most is None else np.random.default_rng(0).permutation(rows)[:most]


def linked_targets(link: str, Y: np.ndarray) -> np.ndarray:
    """Targets, or indicators of classes, as the link's likelihood takes them."""
    return Y[:, 1:] if link == "logistic" else Y


def response_of(link: str, fitted: np.ndarray) -> Response:
    """What follows a linked model whose predictions for its own rows are `fitted`."""
    if link == "log":
        return Exponential(float(fitted.max()))
    return LogOdds() if link == "logistic" else Response()


@dataclass(frozen=True)
class Study:
    """The task's targets are `(Y - centre) / scale`, and its encoding knows only the plan's training rows."""

    task: TuningTask
    plan: Plan
    Y: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    # Whether held-out rows are few enough to be predicted from nearly all the others.
    small: bool
    # Whether they come later in time than the rows that predict them.
    forward: bool

    @classmethod
    def of(cls, engine: Engine, sample: Sample, plan: Plan, small_rows: int) -> Self:
        """For a sample's leaders."""
        Y, weights = sample.of_leaders(sample.rows.Y), sample.weights / sample.usual_weight
        known, classifies = plan.training, sample.targets.classes is not None
        centre = weighted_mean(Y[known], weights[known])
        spread = np.where(varies(Y[known]), target_scale(Y[known], weights[known]), target_scale(Y, weights))
        scale = np.ones(len(spread)) if classifies else np.where(spread > 0, spread, 1.0)
        task = TuningTask(
            engine,
            sample.taught_by(known),
            (Y - centre) / scale * varies(Y),
            weights,
            ClassificationLoss(centre) if classifies else regression_loss,
            not classifies,
            noise=sample.noise / np.sqrt(sample.usual_weight) / scale if sample.noise else None,
            interpolates=sample.noise == 0,
        )
        return cls(
            task,
            plan,
            Y,
            centre,
            scale,
            plan.exchangeable and plan.inner_rows <= small_rows,
            sample.rows.moments is not None,
        )

    def in_units(self, predictions: np.ndarray) -> np.ndarray:
        """From the task's scale to that of the user's targets."""
        return predictions * self.scale + self.centre

    def on_task_scale(self, predictions: np.ndarray) -> np.ndarray:
        """The inverse of `in_units`."""
        return (predictions - self.centre) / self.scale

    def link_unit(self, link: str) -> float:
        """What a linked task's targets, and so its ridge, are divided by."""
        return float(self.centre[0]) if link == "log" else 1.0

    def linked_task(self, link: str) -> TuningTask:
        """The task for a likelihood."""
        return replace(self.task, Y=linked_targets(link, self.Y) / self.link_unit(link))

    @cached_property
    def _folds(self) -> tuple[list[Fold], list[Fold]]:
        plan = self.plan
        if self.small:
            return plan.crossed_folds()
        checks = plan.check_folds(watch=True) or [Fold(part.inner, part.validation) for part in plan.parts]
        apart = len(plan.calibration) and not plan.exchangeable
        return checks, [Fold(plan.training, plan.calibration)] if apart else []

    def folds(self, calibration: bool) -> list[Fold]:
        """Those that predict the check rows, or the calibration rows where those are not just watched."""
        return self._folds[calibration]

    @property
    def check(self) -> np.ndarray:
        """The rows that weigh the members: the plan's check rows or, if it has none, those that tune."""
        return np.concatenate([fold.validation for fold in self._folds[0]])

    def predictor(self, choice: Choice, rows: np.ndarray) -> Predictor:
        """The choice's exact model of some rows."""
        fold, link = Fold(rows, rows[:1]), choice.link
        if np.ndim(choice.alpha):
            task, recipe = self.task, Recipe(kernel=choice.kernel, alpha=choice.alpha, tol=_TRIAL_TOL)
            return partial(
                solve(task.engine, recipe, task.X[rows], task.Y[rows], task.weights[rows]).model.predict,
                task.engine,
            )
        if link == "identity":
            return FoldModel(self.task, fold, choice.kernel, choice.alpha, for_gradient=False).predictor()
        model = LinkedFoldModel(self.linked_task(link), fold, choice.kernel, choice.alpha, LIKELIHOODS[link])
        predict, response = model.predictor(), response_of(link, model.offset + model.solution.fitted)
        if link == "log":
            return lambda X: self.on_task_scale(response(predict(X)) * self.link_unit(link))
        return lambda X: response(predict(X))

    def by_output(self, choice: Choice, rows: np.ndarray) -> Choice:
        """With a ridge for each output, by leave-one-out on some rows, where that beats the shared one."""
        task = self.task
        if task.Y.shape[1] == 1 or not task.is_regression or task.noise is not None or task.interpolates:
            return choice
        # Leaving one row out of a group, or out of the past, only ever argues for too small a ridge.
        factors = _RIDGE_FACTORS[(_RIDGE_FACTORS >= 1) | self.plan.exchangeable]
        alphas = np.maximum(
            choice.alpha * factors, min(choice.alpha, _LEAST_OWN_RIDGE * task.prior_variance(choice.kernel))
        )
        rows = rows[:_RIDGE_ROWS]
        losses = choose_ridges(
            task.engine, choice.kernel, task.X[rows], task.Y[rows], task.weights[rows], alphas
        ).losses
        # A shared ridge shares the solve, and with few rows a gain must be larger to be believed.
        gains = losses.min(axis=0) < losses[factors == 1][0] * (1 - _LEAST_GAIN - 2 / len(rows))
        return (
            replace(choice, alpha=np.where(gains, alphas[losses.argmin(axis=0)], choice.alpha))
            if gains.any()
            else choice
        )

    def check_loss(self, choice: Choice) -> float:
        """The log of a choice's error on the check rows, on the scale of the task's own loss."""
        assert choice.check is not None
        if self.task.is_regression or choice.link == "identity":
            return self.task.score(choice.check, self.check).value
        deviances = -np.vecdot(self.Y[self.check], log_softmax(choice.check, axis=1))
        return float(np.log(np.average(deviances, weights=self.task.weights[self.check]) + 1e-12) / 2)

    def sketched(self, choice: Choice, rows: int) -> Choice:
        """With a `rehearsal` and predictions for the check rows, from models of at most this many `rows`."""
        folds = self.plan.check_folds(rows)
        if not folds:
            return replace(choice, rehearsal=self.predictor(choice, self.plan.parts[0].inner[:rows]))
        predictors = [self.predictor(choice, fold.inner) for fold in folds]
        check = [each(self.task.X[fold.validation]) for each, fold in zip(predictors, folds, strict=True)]
        return replace(choice, check=np.vstack(check), rehearsal=predictors[0])

    def validated(self, choice: Choice, rows: int | None = None) -> Choice:
        """With predictions for the check and the calibration rows, from all others or at most `rows`."""
        X, check, calibration = self.task.X, [], []
        for fold in self._folds[0]:
            predict = self.predictor(choice, fold.inner[:rows])
            check.append(predict(X[fold.validation]))
            calibration += [predict(X[fold.watched])] if len(fold.watched) else []
        return self.calibrated(replace(choice, check=np.vstack(check)), calibration, rows and 2 * rows)

    def calibrated(self, choice: Choice, known: list[np.ndarray], rows: int | None = None) -> Choice:
        """With predictions for the calibration rows, unless the check rows' model left them `known`.

        Their model has at most this many `rows`.
        """
        known = known or [
            self.predictor(choice, _sample(fold.inner, rows))(self.task.X[fold.validation])
            for fold in self._folds[1]
        ]
        return replace(choice, calibration=np.vstack(known) if known else None)
