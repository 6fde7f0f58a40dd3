"""How much each encoded column moves the predictions."""

import numpy as np

from ridgewise.engines import Weights
from ridgewise.kernels import Kernel, Warped
from ridgewise.tuning.objectives import FoldModel, Task
from ridgewise.tuning.splits import Fold

_ROWS = 1500


def sensitivities(task: Task, kernel: Kernel, alpha: float, rng: np.random.Generator) -> np.ndarray:
    """By column: the mean square slope of a model of a sample, times the column's variance."""
    rows = rng.choice(len(task.Y), min(2 * _ROWS, len(task.Y)), replace=False)
    X, local = task.X[rows], np.arange(len(rows))
    if isinstance(kernel, Warped):  # a slope between the levels of a warped column means little
        X, kernel = kernel.transform(X), kernel.kernel
    sample = Task(task.engine, X, task.Y[rows], task.weights[rows], task.loss)
    model = FoldModel(sample, Fold(local[:_ROWS], local[-_ROWS:]), kernel, max(alpha, 1e-8))
    # With random signs, one contraction gives the sum of the outputs' squared slopes on average.
    signs = rng.choice([-1.0, 1.0], model.predictions.shape)
    slopes = model.validation.contract(Weights(signs, model.coefficients)).rows
    return (slopes**2).mean(axis=0) * X.var(axis=0)
