"""Tuning objectives: a loss and its gradient as functions of the kernel and the ridge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from ridgewise.engines import Engine, KernelOperator, Weights
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.operator import add_parameters, spans
from ridgewise.engines.threads import Result
from ridgewise.kernels import Kernel
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.exact import ExactSolver, Method
from ridgewise.solvers.local import krige
from ridgewise.solvers.problem import RidgeSystem
from ridgewise.tuning.hypergradients import ALPHA, exact_hypergradient, local_hypergradient
from ridgewise.tuning.losses import Loss, Score
from ridgewise.tuning.splits import Fold

# Tuning needs no certificate, so it turns to iterating sooner than a final solve does.
_METHOD = Method(direct_rows=3500)
# The relative residual of an iterative solve, beside the ridge: looser ones spoil the ridge's gradient.
_RESIDUAL = 0.3


@dataclass(frozen=True)
class Task:
    """Encoded rows, targets that are centred and of about unit spread, and weights of mean one."""

    engine: Engine
    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    loss: Loss
    is_regression: bool = True
    # How many copies each row stands for, where new rows will recur too. Tuning only affects the
    # error at rows that are really new, so there a row is scored once, however often it was seen.
    copies: np.ndarray | None = None

    def prior_variance(self, kernel: Kernel) -> float:
        """About the largest k(x, x), and at least 1. A ridge is small or large only beside that."""
        sample = self.X[:: len(self.X) // 100 + 1]
        return max(1.0, float(self.engine.operator(kernel, sample).diagonal().max()))

    def emphasis(self, rows: np.ndarray) -> np.ndarray:
        return self.weights[rows] / (1 if self.copies is None else self.copies[rows])

    def score(self, predictions: np.ndarray, rows: np.ndarray) -> Score:
        return self.loss(predictions, self.Y[rows], self.emphasis(rows))


@dataclass(frozen=True)
class Evaluation:
    """`predictions` are for the validation rows, and `watched` for the watched ones, fold by fold."""

    loss: float
    gradient: Parameters
    predictions: np.ndarray | None = None
    watched: np.ndarray | None = None


class Objective(Protocol):
    # The rows that each model is fitted on, and the rows that the loss averages over.
    inner_rows: int
    scored_rows: int
    # Whether the tuned model will be solved by iterating, which a small ridge slows.
    iterates_later: bool

    def __call__(self, kernel: Kernel, alpha: float) -> Evaluation:
        """Raises `LinAlgError` where the system is too ill-conditioned to solve."""


def _working_precision(rows: int, alpha: float) -> type:
    """float32 where it saves time, unless its rounding would show in errors of `alpha * coefficients`."""
    return np.float32 if rows > 200 and alpha > 2e-7 * np.sqrt(rows) else np.float64


class HoldOut:
    """The loss on each fold's validation rows, of the exact model of its inner rows: k-fold, if several."""

    iterates_later = True

    def __init__(self, task: Task, folds: list[Fold]) -> None:
        self.task, self.folds = task, folds
        self.scored = np.concatenate([fold.validation for fold in folds])
        self.inner_rows, self.scored_rows = max(len(fold.inner) for fold in folds), len(self.scored)

    def _each(self, function: Callable[[int], Result]) -> list[Result]:
        # Small folds keep the threads busier one to a thread than all on each in turn.
        engine, numbers = self.task.engine, range(len(self.folds))
        together = self.inner_rows <= 2000 and len(self.folds) % engine.threads == 0
        return list((engine.map if together else map)(function, numbers))

    def _models(self, kernel: Kernel, alpha: float) -> list["FoldModel"]:
        return self._each(lambda number: FoldModel(self.task, self.folds[number], kernel, alpha))

    def predict(self, kernel: Kernel, alpha: float) -> np.ndarray:
        return np.vstack([model.predictions for model in self._models(kernel, alpha)])

    def __call__(self, kernel: Kernel, alpha: float) -> Evaluation:
        models = self._models(kernel, alpha)
        predictions = np.vstack([model.predictions for model in models])
        score = self.task.score(predictions, self.scored)
        slopes = np.split(score.slope, np.cumsum([len(fold.validation) for fold in self.folds])[:-1])
        gradient = reduce(
            add_parameters, self._each(lambda number: models[number].hypergradient(slopes[number]))
        )
        return Evaluation(score.value, gradient, predictions, np.vstack([model.watched for model in models]))


class FoldModel:
    def __init__(self, task: Task, fold: Fold, kernel: Kernel, alpha: float) -> None:
        self.weights, self.alpha = task.weights[fold.inner], alpha
        train = task.engine.operator(kernel, task.X[fold.inner])
        self.train = train.astype(_working_precision(len(fold.inner), alpha))
        system = RidgeSystem(train, alpha / self.weights)
        self.solver: DirectSolver | ExactSolver
        if len(fold.inner) > _METHOD.direct_rows:
            self.solver = ExactSolver(system, task.Y.shape[1], _METHOD)
        else:
            self.solver = self._direct(system)
        self.coefficients = self.solve(task.Y[fold.inner])
        self.validation = self.train.cross(task.X[fold.validation])
        self.predictions = self.validation.product(self.coefficients)
        self.watched = self.predictions[:0]
        if len(fold.watched):
            self.watched = self.train.cross(task.X[fold.watched]).product(self.coefficients)

    def _direct(self, system: RidgeSystem) -> DirectSolver:
        # A factorisation adds up its rounding, so float32 needs a larger ridge there than in a product.
        # A rough kernel brings some of its own.
        ridge = (2e-6 if self.train.smoothness < 1 else 1e-5) * np.sqrt(len(self.weights))
        if self.train.dtype == np.float32 and system.noise.min() > ridge * system.amplitude.max() ** 2:
            solver = DirectSolver(RidgeSystem(self.train, system.noise), checked=False)
            if solver.factor is not None:
                return solver
        return DirectSolver(system, checked=False)

    def solve(self, B: np.ndarray) -> np.ndarray:
        return self.solver.solve_roughly(B, min(3e-4, _RESIDUAL * self.alpha**0.5))

    def hypergradient(self, slope: np.ndarray) -> Parameters:
        return exact_hypergradient(
            self.train, self.validation, self.weights, self.coefficients, slope, self.solve
        )


class _OnInverse:
    """Objectives that need the whole inverse of some rows' system, and no validation rows."""

    iterates_later = True

    def __init__(self, task: Task, rows: np.ndarray) -> None:
        self.task, self.rows = task, rows
        self.inner_rows = self.scored_rows = len(rows)
        self.X, self.Y, self.weights = task.X[rows], task.Y[rows], task.weights[rows]

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The loss, and its gradient in the matrix `K + alpha / weights`."""
        raise NotImplementedError

    def factored(self, kernel: Kernel, alpha: float) -> tuple[KernelOperator, Cholesky]:
        operator = self.task.engine.operator(kernel, self.X)
        return operator, Cholesky(self.task.engine, len(self.Y), operator.tile, alpha / self.weights)

    def __call__(self, kernel: Kernel, alpha: float) -> Evaluation:
        operator, factor = self.factored(kernel, alpha)
        coefficients = factor.solve(self.Y)
        loss, slope = self.loss_and_slope(factor, factor.inverse(), coefficients)
        in_kernel = (
            operator.astype(_working_precision(len(self.Y), alpha)).contract(Weights(slope)).parameters
        )
        return Evaluation(loss, in_kernel | {ALPHA: slope.diagonal() @ (1 / self.weights)})


class LeaveOneOut(_OnInverse):
    """Row i, left out, is missed by `coefficients[i] / inverse[i, i]`."""

    def predict(self, kernel: Kernel, alpha: float) -> np.ndarray:
        factor = self.factored(kernel, alpha)[1]
        root = factor.inverse_root()
        return self.Y - factor.solve(self.Y) / np.vecdot(root, root)[:, None]

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray]:
        precision = inverse.diagonal()[:, None]
        score = self.task.score(self.Y - coefficients / precision, self.rows)
        adjoint = inverse @ (score.slope / precision)
        scaled = inverse * (np.vecdot(score.slope, coefficients) / precision[:, 0] ** 2)
        slope = (adjoint @ coefficients.T + coefficients @ adjoint.T) / 2

        def subtract(rows: slice) -> None:  # a contraction reads one triangle, with whole diagonal blocks
            slope[rows, : rows.stop] -= scaled[rows] @ inverse[:, : rows.stop]
            slope[: rows.start, rows] = slope[rows, : rows.start].T

        self.task.engine.each(subtract, spans(len(slope), 128)[::-1])
        return score.value, slope


class MarginalLikelihood(_OnInverse):
    """The negative log likelihood per row of a Gaussian process, at each output's best amplitude."""

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray]:
        # A constant output has no amplitude, and would only reward a singular matrix.
        varying = self.Y.any(axis=0) | ~self.Y.any()
        coefficients, rows = coefficients[:, varying], len(self.Y)
        amplitude = np.einsum("ij,ij->j", self.Y[:, varying], coefficients) / rows + 1e-12
        loss = np.log(amplitude).mean() / 2 + np.log(factor.diagonal()).mean()
        inverse -= (coefficients / (amplitude * len(amplitude))) @ coefficients.T
        inverse /= 2 * rows
        return loss, inverse


class LocalHoldOut:
    """The loss of local models of the rows `scored`, each on its fixed row of `neighbours`."""

    iterates_later = False

    def __init__(self, task: Task, scored: np.ndarray, neighbours: np.ndarray, inner_rows: int) -> None:
        self.task, self.scored = task, scored
        self.inner_rows, self.scored_rows = inner_rows, len(scored)
        self.used, slots = np.unique(neighbours, return_inverse=True)
        self.X, self.weights, self.targets = task.X[self.used], task.weights[self.used], task.Y[neighbours]
        self.neighbours: np.ndarray = slots.reshape(neighbours.shape)

    def first(self, count: int) -> "LocalHoldOut":
        return LocalHoldOut(
            self.task, self.scored[:count], self.used[self.neighbours[:count]], self.inner_rows
        )

    def __call__(self, kernel: Kernel, alpha: float) -> Evaluation:
        dtype = (
            _working_precision(5 * self.neighbours.shape[1], alpha) if len(self.scored) > 500 else np.float64
        )
        validation = self.task.engine.operator(kernel, self.task.X[self.scored], self.X, dtype)
        kriging = krige(validation, self.neighbours, alpha / self.weights, self.targets)
        score = self.task.score(kriging.mean(self.targets), self.scored)
        gradient = local_hypergradient(validation, self.neighbours, self.weights, kriging, score.slope)
        return Evaluation(score.value, gradient)
