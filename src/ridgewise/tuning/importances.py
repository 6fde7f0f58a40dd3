"""How much each column moves the predictions."""

import numpy as np

from ridgewise.engines import Weights
from ridgewise.kernels import Kernel, Warped
from ridgewise.tuning.objectives import FoldModel, TuningTask
from ridgewise.tuning.splits import Fold

_ROWS = 1500


def importances(
    task: TuningTask, kernel: Kernel, alpha: float, sources: np.ndarray, count: int
) -> np.ndarray:
    """Each of `count` input columns' share of the root mean square slope of a model of a sample.

    Slopes are per std of an encoded column, and `sources` gives each encoded column's input column.
    """
    rng = np.random.default_rng(0)
    rows = rng.choice(len(task.Y), min(2 * _ROWS, len(task.Y)), replace=False)
    X, local = task.X[rows], np.arange(len(rows))
    if isinstance(kernel, Warped):  # a slope between the levels of a warped column means little
        X, kernel = kernel.transform(X), kernel.kernel
    sample = TuningTask(task.engine, X, task.Y[rows], task.weights[rows], task.loss)
    model = FoldModel(
        sample, Fold(local[:_ROWS], local[-_ROWS:]), kernel, max(alpha, 1e-8 * sample.prior_variance(kernel))
    )
    # With random signs, one contraction gives the sum of the outputs' squared slopes on average.
    signs = rng.choice([-1.0, 1.0], model.predictions.shape)
    slopes = model.validation.contract(Weights(signs, model.coefficients)).rows
    by_input = np.sqrt(np.bincount(sources, (slopes**2).mean(axis=0) * X.var(axis=0), count))
    return by_input / by_input.sum() if by_input.any() else np.full(count, 1 / count)
