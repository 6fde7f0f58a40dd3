"""Tuning objectives: a loss and its gradient as functions of the kernel and the ridge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np

from ridgewise.engines import Engine, KernelOperator, Weights
from ridgewise.engines.cholesky import Cholesky
from ridgewise.engines.operator import add_parameters, spans
from ridgewise.engines.stored import triangle_bytes
from ridgewise.engines.threads import Result
from ridgewise.kernels import Kernel
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.direct import DirectSolver
from ridgewise.solvers.exact import ExactSolver, Method
from ridgewise.solvers.local import krige
from ridgewise.solvers.problem import RidgeSystem
from ridgewise.tuning.hypergradients import ALPHA, exact_hypergradient, local_hypergradient
from ridgewise.tuning.losses import Loss, Score, mean_log
from ridgewise.tuning.splits import Fold

# Tuning needs no certificate, so it turns to iterating sooner than a final solve does.
_METHOD = Method(direct_rows=3000)
# The relative residual of an iterative solve, beside the ridge: looser ones spoil the ridge's gradient.
_RESIDUAL = 0.3
_LOOSEST_RESIDUAL = 1e-4
# Predictions alone need less: a residual of this share of the noise.
_PREDICTING_RESIDUAL = 0.03
# float32 saves time past this many rows, or past this many local models.
_SINGLE_ROWS = 200
_SINGLE_LOCAL_MODELS = 500
# The least ridge, per root of the rows, that hides float32's rounding in a product.
_PRODUCT_RIDGE = 2e-7
# A factorisation adds up its rounding, so it needs a larger one. A rough kernel brings some of its own.
_FACTOR_RIDGE = 1e-5
_ROUGH_FACTOR_RIDGE = 2e-6
# An inverse needs this much for each row.
_INVERSE_RIDGE = 1e-5
# A local model rounds like a product over this many rows per neighbour.
_ROWS_PER_NEIGHBOUR = 5
# Folds up to this size keep the threads busier one to a thread than all on each in turn.
_THREAD_FOLD_ROWS = 2000
_VARIANCE_SAMPLE_ROWS = 100
_SLOPE_BLOCK_ROWS = 128
# Keeps the log likelihood of all-zero targets finite.
_LEAST_AMPLITUDE = 1e-12


@dataclass(frozen=True)
class TuningTask:
    """Encoded rows, targets that are centred and of about unit spread, and weights of mean one."""

    engine: Engine
    X: np.ndarray
    Y: np.ndarray
    weights: np.ndarray
    loss: Loss
    is_regression: bool = True
    # The std of each output's noise at a weight of one, if the user knows it and it is not zero.
    noise: np.ndarray | None = None
    interpolates: bool = False

    def prior_variance(self, kernel: Kernel) -> float:
        """About the largest k(x, x), and at least 1. A ridge is small or large only beside that."""
        sample = self.X[:: len(self.X) // _VARIANCE_SAMPLE_ROWS + 1]
        return max(1.0, float(self.engine.operator(kernel, sample).diagonal().max()))

    def score(self, predictions: np.ndarray, rows: np.ndarray) -> Score:
        """The weighted loss of predictions for `rows`."""
        return self.loss(predictions, self.Y[rows], self.weights[rows])


@dataclass(frozen=True)
class ObjectiveValue:
    """A loss and its gradient. A hold-out adds its predictions for the validation and the watched rows."""

    loss: float
    gradient: Parameters
    predictions: np.ndarray | None = None
    watched: np.ndarray | None = None


class TuningObjective(Protocol):
    """A loss and its gradient, as a function of the kernel and the ridge."""

    # The rows that each model is fitted on, and the rows that the loss averages over.
    inner_rows: int
    scored_rows: int
    # Whether the tuned model will be solved by iterating, which a small ridge slows.
    iterates_later: bool

    def __call__(self, kernel: Kernel, alpha: float) -> ObjectiveValue:
        """Raises `LinAlgError` where the system is too ill-conditioned to solve."""


def _working_precision(rows: int, alpha: float) -> type:
    """float32 where it saves time, unless its rounding would show in errors of `alpha * coefficients`."""
    return np.float32 if rows > _SINGLE_ROWS and alpha > _PRODUCT_RIDGE * np.sqrt(rows) else np.float64


class HoldOut:
    """The loss on each fold's validation rows, of the exact model of its inner rows: k-fold, if several.

    If it `forgives_drift`, the mean of a fold's errors hardly counts.
    """

    iterates_later = True

    def __init__(self, task: TuningTask, folds: list[Fold], forgives_drift: bool = False) -> None:
        self.forgives_drift = forgives_drift
        self.task = task
        self.folds = folds
        self.scored = np.concatenate([fold.validation for fold in folds])
        self.inner_rows = max(len(fold.inner) for fold in folds)
        self.scored_rows = len(self.scored)

    def _each(self, function: Callable[[int], Result]) -> list[Result]:
        engine = self.task.engine
        numbers = range(len(self.folds))
        together = self.inner_rows <= _THREAD_FOLD_ROWS and len(self.folds) % engine.threads == 0
        return list((engine.map if together else map)(function, numbers))

    def _models(self, kernel: Kernel, alpha: float) -> list["FoldModel"]:
        return self._each(lambda number: FoldModel(self.task, self.folds[number], kernel, alpha))

    def _by_fold(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum([len(fold.validation) for fold in self.folds])[:-1])

    def _drift(self, values: np.ndarray) -> np.ndarray | float:
        """For each scored row, the mean of its fold's `values`. It shrinks, so a lone row counts."""
        if not self.forgives_drift:
            return 0.0
        means = [own.sum(axis=0) / (len(own) + 1) for own in self._by_fold(values)]
        return np.repeat(means, [len(fold.validation) for fold in self.folds], axis=0)

    def predict(self, kernel: Kernel, alpha: float) -> np.ndarray:
        """Predictions for the rows `scored`, without the cost of a gradient."""
        return np.vstack([model.predictions for model in self._models(kernel, alpha)])

    def __call__(self, kernel: Kernel, alpha: float) -> ObjectiveValue:
        models = self._models(kernel, alpha)
        predictions = np.vstack([model.predictions for model in models])
        score = self.task.score(
            predictions - self._drift(predictions - self.task.Y[self.scored]), self.scored
        )
        # Taking means is symmetric, so the slope passes back through it in the same way.
        slopes = self._by_fold(score.slope - self._drift(score.slope))
        gradient = reduce(
            add_parameters, self._each(lambda number: models[number].hypergradient(slopes[number]))
        )
        return ObjectiveValue(
            score.value, gradient, predictions, np.vstack([model.watched for model in models])
        )


class FoldModel:
    """The exact model of a fold's inner rows, with its predictions for the validation and watched rows."""

    def __init__(
        self, task: TuningTask, fold: Fold, kernel: Kernel, alpha: float, for_gradient: bool = True
    ) -> None:
        self.weights = task.weights[fold.inner]
        self.residual = min(_LOOSEST_RESIDUAL, _RESIDUAL * alpha**0.5)
        if not for_gradient:
            self.residual = _PREDICTING_RESIDUAL * min(alpha, 1.0) ** 0.5
        train = task.engine.operator(kernel, task.X[fold.inner])
        self.train = train.astype(_working_precision(len(fold.inner), alpha))
        system = RidgeSystem(train, alpha / self.weights)
        self.solver: DirectSolver | ExactSolver
        if len(fold.inner) > _METHOD.direct_rows or not task.engine.affords(
            2 * triangle_bytes(len(fold.inner))
        ):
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
        ridge = _ROUGH_FACTOR_RIDGE if self.train.smoothness < 1 else _FACTOR_RIDGE
        ridge *= np.sqrt(len(self.weights))
        if self.train.dtype == np.float32 and system.noise.min() > ridge * system.amplitude.max() ** 2:
            solver = DirectSolver(RidgeSystem(self.train, system.noise), checked=False)
            if solver.factor is not None:
                return solver
        return DirectSolver(system, checked=False)

    def solve(self, B: np.ndarray) -> np.ndarray:
        """Solve the fold's system for `B`, as accurately as a gradient needs."""
        return self.solver.solve_roughly(B, self.residual)

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function that predicts for any rows, and does not keep the solver's memory."""
        train, coefficients = self.train, self.coefficients
        return lambda X: train.cross(X).product(coefficients)

    def hypergradient(self, slope: np.ndarray) -> Parameters:
        """The gradient in the kernel and the ridge, of a loss with this `slope` in the predictions."""
        return exact_hypergradient(
            self.train, self.validation, self.weights, self.coefficients, slope, self.solve
        )


class _OnInverse:
    """Objectives that need the whole inverse of some rows' system, and no validation rows."""

    iterates_later = True

    def __init__(self, task: TuningTask, rows: np.ndarray) -> None:
        self.task = task
        self.rows = rows
        self.inner_rows = len(rows)
        self.scored_rows = len(rows)
        self.X = task.X[rows]
        self.Y = task.Y[rows]
        self.weights = task.weights[rows]

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray, alpha: float
    ) -> tuple[float, np.ndarray, float]:
        """The loss, its gradient in the matrix `K + alpha / weights`, and any other slope in alpha."""
        raise NotImplementedError

    def factored(self, kernel: Kernel, alpha: float) -> tuple[KernelOperator, Cholesky]:
        """The rows' kernel matrix, and the factor of their system."""
        operator = self.task.engine.operator(kernel, self.X)
        noise = alpha / self.weights
        if (
            len(noise) > _SINGLE_ROWS
            and noise.min() > _INVERSE_RIDGE * len(noise) * operator.diagonal().max()
        ):
            operator = operator.astype(np.float32)
        return operator, Cholesky(
            self.task.engine, len(noise), operator.tile, np.minimum(noise, 1e30), operator.dtype
        )

    def __call__(self, kernel: Kernel, alpha: float) -> ObjectiveValue:
        operator, factor = self.factored(kernel, alpha)
        coefficients = factor.solve(self.Y)
        loss, slope, in_alpha = self.loss_and_slope(factor, factor.inverse(), coefficients, alpha)
        in_kernel = (
            operator.astype(_working_precision(len(self.Y), alpha)).contract(Weights(slope)).parameters
        )
        return ObjectiveValue(loss, in_kernel | {ALPHA: in_alpha + slope.diagonal() @ (1 / self.weights)})


class LeaveOneOut(_OnInverse):
    """Row i, left out, is missed by `coefficients[i] / inverse[i, i]`."""

    def predict(self, kernel: Kernel, alpha: float) -> np.ndarray:
        """Each row's prediction by the model of all the others."""
        factor = self.factored(kernel, alpha)[1]
        root = factor.inverse_root()
        return self.Y - factor.solve(self.Y) / np.vecdot(root, root)[:, None]

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray, alpha: float
    ) -> tuple[float, np.ndarray, float]:
        precision = inverse.diagonal()[:, None]
        score = self.task.score(self.Y - coefficients / precision, self.rows)
        adjoint = inverse @ (score.slope / precision)
        scaled = inverse * (np.vecdot(score.slope, coefficients) / precision[:, 0] ** 2)
        slope = (adjoint @ coefficients.T + coefficients @ adjoint.T) / 2

        def subtract(rows: slice) -> None:  # a contraction reads one triangle, with whole diagonal blocks
            slope[rows, : rows.stop] -= scaled[rows] @ inverse[:, : rows.stop]
            slope[: rows.start, rows] = slope[rows, : rows.start].T

        self.task.engine.each(subtract, spans(len(slope), _SLOPE_BLOCK_ROWS)[::-1])
        return score.value, slope, 0.0


class MarginalLikelihood(_OnInverse):
    """The negative log likelihood per row of a Gaussian process, at each output's best amplitude.

    A known noise leaves no choice: the amplitude is then its variance over the ridge.
    """

    def loss_and_slope(
        self, factor: Cholesky, inverse: np.ndarray, coefficients: np.ndarray, alpha: float
    ) -> tuple[float, np.ndarray, float]:
        loss, in_alpha = into_likelihood_slope(inverse, self.Y, coefficients, self.task.noise, alpha)
        inverse /= 2 * len(self.Y)
        return loss + np.log(factor.diagonal(), dtype=np.float64).mean(), inverse, in_alpha


def into_likelihood_slope(
    inverse: np.ndarray, Y: np.ndarray, coefficients: np.ndarray, noise: np.ndarray | None, alpha: float
) -> tuple[float, float]:
    """The loss per row without its determinant, and what a known noise adds to its slope in the ridge.

    The `inverse` of the system becomes the loss's gradient in that matrix, times twice the rows.
    """
    # A constant output has no amplitude, and would only reward a singular matrix.
    varying = Y.any(axis=0) | ~Y.any()
    coefficients = coefficients[:, varying]
    likeliest = np.maximum(np.einsum("ij,ij->j", Y[:, varying], coefficients) / len(Y), 0) + _LEAST_AMPLITUDE
    if noise is None:
        value, by_output = mean_log(likeliest)
        inverse -= _outer(coefficients * by_output, coefficients, inverse.dtype)
        return value / 2, 0.0
    amplitude = noise[varying] ** 2 / alpha
    inverse -= _outer(coefficients / (amplitude * len(amplitude)), coefficients, inverse.dtype)
    excess = float(np.mean(likeliest / amplitude)) - 1
    return float(np.log(amplitude, dtype=np.float64).mean() + excess) / 2, excess / (2 * alpha)


def _outer(left: np.ndarray, right: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`left @ right.T`. `dot` is several times faster than `@` for one column."""
    return np.dot(left.astype(dtype), right.T.astype(dtype))


class LocalHoldOut:
    """The loss of local models of the rows `scored`, each on its fixed row of `neighbours`."""

    iterates_later = False

    def __init__(self, task: TuningTask, scored: np.ndarray, neighbours: np.ndarray, inner_rows: int) -> None:
        self.task = task
        self.scored = scored
        self.inner_rows = inner_rows
        self.scored_rows = len(scored)
        self.used, slots = np.unique(neighbours, return_inverse=True)
        self.X = task.X[self.used]
        self.weights = task.weights[self.used]
        self.targets = task.Y[neighbours]
        self.neighbours: np.ndarray = slots.reshape(neighbours.shape)

    def first(self, count: int) -> "LocalHoldOut":
        """The same objective, on only the first `count` scored rows."""
        return LocalHoldOut(
            self.task, self.scored[:count], self.used[self.neighbours[:count]], self.inner_rows
        )

    def __call__(self, kernel: Kernel, alpha: float) -> ObjectiveValue:
        dtype: type = np.float64
        if len(self.scored) > _SINGLE_LOCAL_MODELS:
            dtype = _working_precision(_ROWS_PER_NEIGHBOUR * self.neighbours.shape[1], alpha)
        validation = self.task.engine.operator(kernel, self.task.X[self.scored], self.X, dtype)
        kriging = krige(validation, self.neighbours, alpha / self.weights, self.targets)
        score = self.task.score(kriging.mean(self.targets), self.scored)
        gradient = local_hypergradient(validation, self.neighbours, self.weights, kriging, score.slope)
        return ObjectiveValue(score.value, gradient)
