"""Hold-out tuning of a model with a likelihood, by the implicit hypergradient through its Newton solve."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from ridgewise.engines import Weights
from ridgewise.engines.operator import add_parameters
from ridgewise.kernels import Constant, Kernel, Sum
from ridgewise.kernels.base import Parameters
from ridgewise.solvers.likelihoods import Likelihood
from ridgewise.solvers.newton import NewtonSolver
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tuning.hypergradients import ALPHA
from ridgewise.tuning.implicit import implicit_gradient
from ridgewise.tuning.objectives import ObjectiveValue, TuningTask
from ridgewise.tuning.spaces import part_of
from ridgewise.tuning.splits import Fold

# A bound on a fold model's error, on the link's scale. The error itself is far smaller.
_TOLERANCE = 0.5


def with_intercept(kernel: Kernel, alpha: float) -> Kernel:
    """Plus an intercept whose prior std on the link's scale is one.

    The offset is the link of the mean, which is too high or low once predictions spread around it.
    Under a log link that would inflate every total.
    """
    return Sum(kernels=(kernel, Constant(constant_value=alpha)), weights=np.ones(2))


class LinkedHoldOut:
    """Half the log of the mean deviance of each fold's validation rows. Predictions are on the link's scale.

    Each model has its kernel `with_intercept`. The task's Y is as the likelihood takes it.
    `tolerance` is how far a fold's model may be from exact.
    """

    iterates_later = False

    def __init__(
        self, task: TuningTask, folds: list[Fold], likelihood: Likelihood, tolerance: float = _TOLERANCE
    ) -> None:
        self.task = task
        self.folds = folds
        self.likelihood = likelihood
        self.tolerance = tolerance
        self.scored = np.concatenate([fold.validation for fold in folds])
        self.inner_rows = max(len(fold.inner) for fold in folds)
        self.scored_rows = len(self.scored)
        # A few rows that are all right do not prove certainty: they count as if one more had been in doubt.
        self._least_deviance = 1e-12 if task.is_regression else 1 / self.scored_rows
        # Each fold's last coefficients, from which its next solve starts.
        self._starts: list[np.ndarray | None] = [None] * len(folds)

    def _model(self, number: int, kernel: Kernel, alpha: float) -> "LinkedFoldModel":
        model = LinkedFoldModel(
            self.task,
            self.folds[number],
            with_intercept(kernel, alpha),
            alpha,
            self.likelihood,
            self.tolerance,
            self._starts[number],
        )
        self._starts[number] = model.solution.coefficients
        return model

    def __call__(self, kernel: Kernel, alpha: float) -> ObjectiveValue:
        engine, numbers = self.task.engine, range(len(self.folds))
        models = list(engine.map(lambda number: self._model(number, kernel, alpha), numbers))
        eta, Y = np.vstack([model.predictions for model in models]), self.task.Y[self.scored]
        shares = self.task.weights[self.scored] / self.task.weights[self.scored].sum()
        deviance = shares @ self.likelihood.deviance(eta, Y) + self._least_deviance
        slope = (self.likelihood.mean(eta) - Y) * shares[:, None] / (2 * deviance)
        slopes = np.split(slope, np.cumsum([len(fold.validation) for fold in self.folds])[:-1])
        gradient = reduce(
            add_parameters, engine.map(lambda number: models[number].hypergradient(slopes[number]), numbers)
        )
        in_alpha = gradient[ALPHA] + gradient["weights"][1] / alpha
        return ObjectiveValue(np.log(deviance) / 2, part_of(gradient, "k1") | {ALPHA: in_alpha}, eta)


class LinkedFoldModel:
    """The model of a fold's inner rows, with its predictions for the validation rows."""

    def __init__(
        self,
        task: TuningTask,
        fold: Fold,
        kernel: Kernel,
        alpha: float,
        likelihood: Likelihood,
        tolerance: float = _TOLERANCE,
        start: np.ndarray | None = None,
    ) -> None:
        Y, weights = task.Y[fold.inner], task.weights[fold.inner]
        self.offset = offset = likelihood.of_mean(weighted_mean(Y, weights))
        self.alpha = alpha
        self.tolerance = tolerance
        self.solver = NewtonSolver(
            task.engine.operator(kernel, task.X[fold.inner]), likelihood, Y, weights, alpha, offset
        )
        self.solution = self.solver.solve_roughly(tolerance, start)
        self.train = self.solver.operator.astype(self.solver.dtype)
        self.validation = self.train.cross(task.X[fold.validation])
        self.predictions = offset + self.validation.product(self.solution.coefficients)

    def predictor(self) -> Callable[[np.ndarray], np.ndarray]:
        """A function that predicts for any rows, and does not keep the solver's memory."""
        train, offset, coefficients = self.train, self.offset, self.solution.coefficients
        return lambda X: offset + train.cross(X).product(coefficients)

    def hypergradient(self, slope: np.ndarray) -> Parameters:
        """For `F = a + weights * loss'(offset + K a) / alpha`."""
        coefficients = self.solution.coefficients
        outer = self.validation.transposed().product(slope)

        def mixed(adjoint: np.ndarray) -> Parameters:
            in_kernel = self.train.contract(Weights.symmetrised(adjoint, coefficients)).parameters
            # inv(H) v, which the adjoint's own system gives without a division by flat rows' curvature.
            return in_kernel | {ALPHA: np.vdot(outer - solved.fitted, coefficients) / self.alpha}

        solved = self.solver.adjoint(self.solution, outer, self.tolerance / 30)
        direct = self.validation.contract(Weights(slope, coefficients)).parameters
        return implicit_gradient(direct, outer, lambda _: solved.coefficients, mixed)
