"""How much worse held-out rows are predicted when one input column is shuffled."""

import numpy as np
from scipy.special import log_softmax

from ridgewise.auto.trials import Trial

# Each column is shuffled in this many rows, or in fewer if that would take more multiply-adds than this.
_MOST_ROWS, _FEWEST_ROWS, _WORK = 1000, 10, 1.5e9
# Mapping a row into the kernels' coordinates costs as much as this many entries.
_ROW_OVERHEAD = 500
# Shuffled rows that are predicted together.
_BATCH_CELLS = 500_000


def importances(trials: list[Trial], sources: np.ndarray, count: int) -> np.ndarray:
    """Each of `count` input columns' share of the rise in loss. `sources` gives each encoded column's."""
    rehearsed = [trial for trial in trials if trial.choices[0].rehearsal is not None]
    seen = min(len(trials[0].study.Y), trials[0].schedule.judge_rows)
    affordable = _WORK / (count * (len(sources) + 30) * (seen + _ROW_OVERHEAD))
    used = rehearsed[: int(affordable / _FEWEST_ROWS) + 1 if trials[0].plan.exchangeable else 1]
    rows = int(np.clip(affordable / max(len(used), 1), _FEWEST_ROWS, _MOST_ROWS))
    rises = sum((_rises(trial, sources, count, rows) for trial in used), np.zeros(count))
    rises = np.maximum(rises, 0)
    return rises / rises.sum() if rises.any() else np.full(count, 1 / count)


def _rises(trial: Trial, sources: np.ndarray, count: int, most: int) -> np.ndarray:
    study, plan, task = trial.study, trial.plan, trial.study.task
    checked = [fold.validation for fold in plan.check_folds()[:1]]
    held = np.concatenate([*checked, plan.calibration]) if checked else plan.training
    used, rows = np.unique(sources), np.resize(held, min(most, 10 * len(held)))
    donors = task.X[np.random.default_rng(0).choice(held, len(rows))]

    def losses(X: np.ndarray) -> np.ndarray:
        """One for each copy of the rows in X."""
        predicted = trial.rehearse(X, trial.final_vote).reshape(-1, len(rows), task.Y.shape[1])
        if task.is_regression:
            return ((predicted - task.Y[rows]) ** 2).sum(axis=2) @ task.weights[rows]
        return -np.vecdot(log_softmax(predicted, axis=2), study.Y[rows]) @ task.weights[rows]

    rises, X = np.zeros(count), task.X[rows]
    for batch in np.array_split(
        used, min(len(used), len(used) * X.size // int(min(_BATCH_CELLS, task.engine.max_memory / 200)) + 1)
    ):
        rises[batch] = losses(np.vstack([np.where(sources == source, donors, X) for source in batch]))
    rises[used] -= losses(X)[0]
    return rises
