"""From predictions for the rows that were set aside to intervals, probabilities and a report."""

from dataclasses import dataclass

import numpy as np

from ridgewise.auto.held_out import HeldOut, held_out
from ridgewise.auto.intervals import Intervals
from ridgewise.auto.sample import Sample
from ridgewise.auto.trials import Trial
from ridgewise.engines import Engine
from ridgewise.models.base import Model
from ridgewise.models.exact import ExactModel
from ridgewise.models.primal import PrimalModel
from ridgewise.tuning.losses import softmax
from ridgewise.uncertainty.probabilities import Link


@dataclass(frozen=True, eq=False)
class Calibration:
    """A classifier has a `link`. A regressor has the prior's std as `amplitude`, and perhaps `intervals`."""

    link: Link | None = None
    amplitude: np.ndarray | None = None
    intervals: Intervals | None = None


def calibrate(
    engine: Engine, sample: Sample, trials: list[Trial], model: Model
) -> tuple[Calibration, HeldOut | None]:
    """`trials[0]` tuned the model."""
    calibrating = [trial for trial in trials if trial.choice.calibration is not None]
    if sample.targets.classes is not None:
        return _probabilities(sample, trials[0], calibrating)
    scale = trials[0].scale
    intervals, report = None, None
    # The kernel has unit variance; the targets' is what a Gaussian process would infer for them.
    variance = np.ones(len(scale))
    if calibrating:
        predicted = np.vstack([_scored(trial, calibration=True)[1] for trial in calibrating])
        intervals, spreads, variance = Intervals.calibrated(engine, sample, trials, model, predicted)
        report = held_out(sample, calibrating, predicted, spreads)
    if isinstance(model, ExactModel | PrimalModel) and model.problem.Y.any():
        variance = np.abs(np.mean(model.problem.Y / scale * (model.coefficients / scale), axis=0))
    return Calibration(amplitude=np.sqrt(variance) * scale, intervals=intervals), report


def _scored(trial: Trial, calibration: bool) -> tuple[np.ndarray, np.ndarray]:
    """The calibration or the check rows, and the trial's predictions for them in the user's units."""
    plan, choice = trial.plan, trial.choice
    rows, predictions = (plan.calibration, choice.calibration) if calibration else (plan.check, choice.check)
    if predictions is None:
        return rows[:0], np.empty((0, len(trial.scale)))
    return rows, trial.in_units(predictions)


def _probabilities(
    sample: Sample, tuned: Trial, calibrating: list[Trial]
) -> tuple[Calibration, HeldOut | None]:
    shares = sample.of_leaders(sample.rows.Y)

    def link(*scored: tuple[np.ndarray, np.ndarray]) -> Link:
        rows, scores = (np.concatenate(each) for each in zip(*scored, strict=True))
        # A row may have checked under one plan and calibrated under another.
        once = np.unique(rows, return_index=True)[1]
        return Link.fitted(scores[once], shares[rows[once]], sample.weights[rows[once]])

    scored = [_scored(trial, calibration=True) for trial in calibrating]
    calibration = Calibration(link=link(*scored, _scored(tuned, calibration=False)))
    if not calibrating:
        return calibration, None
    # The figures on the calibration rows come from links that have not seen them.
    logits = [
        link(_scored(trial, calibration=False)).logits(scores)
        for trial, (_, scores) in zip(calibrating, scored, strict=True)
    ]
    return calibration, held_out(sample, calibrating, softmax(np.vstack(logits)), None)
