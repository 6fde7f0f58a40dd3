"""A rough model of how large the errors are, from the columns."""

from dataclasses import replace

import numpy as np

from ridgewise.auto.trials import Trial
from ridgewise.auto.views import View
from ridgewise.engines import Engine
from ridgewise.kernels import Laplacian
from ridgewise.models.base import Model
from ridgewise.models.nystrom import NystromModel
from ridgewise.models.solving import Recipe, solve

_FEWEST_ROWS, _MOST_ROWS, _RANK, _RIDGE = 500, 8000, 300, 4.0
_MOST_OUTPUTS = 10
# No row is expected to be quieter than this share of the mean root error.
_QUIETEST = 0.2


def noise_model(engine: Engine, trial: Trial, view: View) -> NystromModel | None:
    """Regress the root of the rehearsal's error on the columns, for rows that are never set aside."""
    task, plan = trial.study.task, trial.plan
    inner = plan.parts[0].inner
    rehearsed = np.arange(len(inner)) >= len(inner) - trial.schedule.judge_rows
    usable = np.flatnonzero(~np.isin(inner, plan.check))[:_MOST_ROWS]
    if len(usable) < _FEWEST_ROWS or task.Y.shape[1] > _MOST_OUTPUTS or trial.approximation:
        return None
    X, rehearsed = task.X[inner[usable]], rehearsed[usable]
    roots = np.sqrt(np.abs(task.Y[inner[usable]] - trial.rehearse(X, trial.honest_vote))) + 1e-9
    # The rehearsal's own rows have smaller errors, in about the same proportions.
    for kind in np.unique(rehearsed):
        roots[rehearsed == kind] /= roots[rehearsed == kind].mean(axis=0)
    distance = np.abs(np.diff(view.points(X[:_FEWEST_ROWS]), axis=0)).sum(axis=1).mean()
    recipe = Recipe(
        kernel=view.kernel(Laplacian(length_scale=distance + 1e-3)),
        alpha=_RIDGE,
        approximation="nystrom",
        rank=_RANK,
        landmarks="uniform",
        center_y=True,
        tol=0.1,
    )
    model = solve(engine, recipe, X, roots, np.ones(len(X))).model
    assert isinstance(model, NystromModel)
    return replace(model, information=None)


def predicted_noise(engine: Engine, model: Model | None, X: np.ndarray) -> np.ndarray:
    """The size of the errors at X, beside the usual one."""
    return np.ones((len(X), 1)) if model is None else np.maximum(model.predict(engine, X), _QUIETEST) ** 2
