"""How errors grow with the time since the last training row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.tuning.splits import Fold

# The share of the errors' variance that drifts. A few origins cannot show it to be nothing, or everything.
_DRIFT_RANGE = (0.1, 0.7)
_STRETCHES = 2


@dataclass(frozen=True, eq=False)
class Horizon:
    """The input column `axis` ran until `end`. Validation looked `usual` ahead, and at most `longest`.

    By output, `drift` is the share of the errors' variance that grew with that, and `least` what widths
    are multiplied by in any case.
    """

    axis: int
    end: float
    usual: float
    longest: float
    drift: np.ndarray
    least: np.ndarray

    @classmethod
    def of(cls, sample: Sample, trials: list[Trial], axis: int) -> Self:
        """From the errors of forward trials."""
        times = sample.of_leaders(sample.learned.encoding.raw_values(sample.rows.table, axis))
        # The whole table may drift together, or each level of a category on its own.
        levels = sample.of_leaders(sample.X)[:, sample.learned.encoding.is_code]
        series = np.column_stack([np.zeros(len(times)), levels])
        shared = np.zeros((series.shape[1], sample.rows.Y.shape[1]))
        ahead, total = [], 1e-300
        for trial in trials:
            study = trial.study
            for calibration in (False, True):
                rows, predicted = trial.predicted(calibration)
                errors = study.on_task_scale(predicted) - study.task.Y[rows]
                for fold, stretch in _stretches(trial, calibration, times):
                    ahead.append(times[rows[stretch]] - times[fold.inner].max())
                    shared += np.array([_shared(errors[stretch], own[rows[stretch]]) for own in series.T])
                    total += (errors[stretch] ** 2).sum(axis=0)
        lengths = np.concatenate([*ahead, [np.ptp(times) / 100]])
        drift = np.clip(shared.max(axis=0) / total, *_DRIFT_RANGE)
        usual, longest = np.maximum([lengths.mean(), lengths.max()], lengths[-1])
        # The nearest rows get the usual width, as the level that they start from is itself uncertain.
        # The variance then grows by the drift's share over a whole period, which is twice `usual`.
        growth = drift / 2
        end = float(times.max())
        return cls(axis, end, float(usual), float(longest), growth / (1 + growth), np.sqrt(1 + growth))

    def ahead(self, times: np.ndarray) -> np.ndarray:
        """How far past the end each time is; zero for earlier and for missing ones."""
        return np.fmax(times - self.end, 0)

    def growth(self, ahead: np.ndarray) -> np.ndarray:
        """(rows, outputs): the width beside the usual one.

        The level wanders as far as it was validated. Beyond that the slope is in doubt too.
        """
        wandered = ahead / self.usual * np.maximum(1, ahead / self.longest)
        return self.least * np.sqrt(1 - self.drift + self.drift * wandered[:, None])


def without_luck(trials: list[Trial], calibration: bool, times: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The `errors` of forward trials, one after the other, twice: with each stretch's drift and against it.

    The size and the drift of a few stretches are chance, which must not pass for an effect of what their rows
    have in common, such as the season. So all stretches get the same size too.
    """
    both = np.array([errors, errors])
    start = 0
    for trial in trials:
        for _, stretch in _stretches(trial, calibration, times):
            own = errors[start + stretch]
            own = own * _size(errors) / (_size(own) + 1e-300)
            both[:, start + stretch] = own, own - 2 * own.mean(axis=0)
        start += len(trial.predicted(calibration)[0])
    return both.reshape(-1, errors.shape[1])


def _shared(errors: np.ndarray, series: np.ndarray) -> np.ndarray:
    """The part of the squared errors that rows of the same series have in common, which is drift."""
    _, codes, counts = np.unique(series, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), errors.shape[1]))
    np.add.at(sums, codes, errors)
    others = (sums[codes] - errors) / np.maximum(counts[codes] - 1, 1)[:, None]
    return (errors * others).sum(axis=0)


def _size(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=0))


def _stretches(trial: Trial, calibration: bool, times: np.ndarray) -> Iterator[tuple[Fold, np.ndarray]]:
    """Each forecast's stretches of time, as positions among the trial's predicted rows."""
    rows = trial.predicted(calibration)[0]
    for fold in trial.study.folds(calibration):
        own = np.flatnonzero(np.isin(rows, fold.validation))
        for stretch in np.array_split(own[np.argsort(times[rows[own]])], _STRETCHES):
            if len(stretch):
                yield fold, stretch
