"""From predictions for the rows that were set aside to intervals and a report."""

from dataclasses import dataclass, replace

import numpy as np

from ridgewise.auto.held_out import HeldOut, held_out
from ridgewise.auto.intervals import Intervals
from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.auto.unknown import Witnesses
from ridgewise.engines import Engine
from ridgewise.models.committee import Committee
from ridgewise.tuning.losses import softmax

# Blanking a column predicts each of these a dozen times.
_WITNESSES = 500


@dataclass(frozen=True)
class Calibration:
    """All are None if no rows were set aside. A classifier has no `intervals`."""

    intervals: Intervals | None = None
    held_out: HeldOut | None = None
    witnesses: Witnesses | None = None


def calibrate(
    engine: Engine, sample: Sample, trials: list[Trial], committee: Committee, target_range: np.ndarray | None
) -> Calibration:
    """A classifier has no `target_range`."""
    calibrating = [trial for trial in trials if trial.choices[0].calibration is not None]
    if not calibrating:
        return Calibration()
    rows, predicted = map(
        np.concatenate, zip(*(trial.predicted(calibration=True) for trial in calibrating), strict=True)
    )
    few = slice(None, None, len(rows) // (_WITNESSES + 1) + 1)
    X = sample.X[sample.leaders[rows[few]]]
    if target_range is None:
        report = held_out(sample, calibrating, softmax(predicted), None)
        return Calibration(None, report, Witnesses(X, predicted[few], None, None))
    intervals, spreads, check_scores = Intervals.calibrated(engine, sample, trials, committee)
    # Users fit baselines of their own on the rows that are not reported, so some are always left.
    reported = calibrating[:-1] if trials[0].plan.exchangeable and len(rows) == len(sample) else calibrating
    count = sum(len(trial.plan.calibration) for trial in reported)
    report = held_out(sample, reported, predicted[:count].clip(*target_range), spreads[:, :count])
    report = replace(report, check_scores=check_scores)
    reaches = spreads[:, few] * intervals.scores.quantile(0.9)
    usable = np.isfinite(reaches).all()
    return Calibration(
        intervals, report, Witnesses(X, predicted[few], sample.actual[rows[few]], reaches) if usable else None
    )
