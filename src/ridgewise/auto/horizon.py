"""How errors grow with the time since the last training row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial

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
        ahead, shared, total = [], 0.0, 1e-300
        for trial in trials:
            study = trial.study
            for calibration in (False, True):
                rows, predicted = trial.predicted(calibration)
                errors = study.on_task_scale(predicted) - study.task.Y[rows]
                for fold in study.folds(calibration) if len(rows) else []:
                    own = np.flatnonzero(np.isin(rows, fold.validation))
                    ahead.append(times[rows[own]] - times[fold.inner].max())
                    # What the errors of a stretch of time have in common is drift.
                    for stretch in np.array_split(errors[own[np.argsort(ahead[-1])]], _STRETCHES):
                        pairs = stretch.sum(axis=0) ** 2 - (stretch**2).sum(axis=0)
                        shared, total = (
                            shared + pairs / max(len(stretch) - 1, 1),
                            total + (stretch**2).sum(axis=0),
                        )
        lengths = np.concatenate([*ahead, [np.ptp(times) / 100]])
        drift = np.clip(shared / total + np.zeros(sample.rows.Y.shape[1]), *_DRIFT_RANGE)
        usual, longest = np.maximum([lengths.mean(), lengths.max()], lengths[-1])
        return cls(axis, float(times.max()), float(usual), float(longest), drift, np.ones(len(drift)))

    def ahead(self, times: np.ndarray) -> np.ndarray:
        """How far past the end each time is; zero for earlier and for missing ones."""
        return np.fmax(times - self.end, 0)

    def growth(self, ahead: np.ndarray) -> np.ndarray:
        """(rows, outputs): the width beside the usual one.

        The level wanders as far as it was validated. Beyond that the slope is in doubt too.
        """
        wandered = ahead / self.usual * np.maximum(1, ahead / self.longest)
        return self.least * np.sqrt(1 - self.drift + self.drift * wandered[:, None])
