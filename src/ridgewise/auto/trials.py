"""One search under one plan."""

import time
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ridgewise.auto.choice import Choice, choose
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian
from ridgewise.solvers.problem import weighted_mean
from ridgewise.tuning.losses import ClassificationLoss, regression_loss
from ridgewise.tuning.objectives import TuningTask
from ridgewise.tuning.refiner import Refiner
from ridgewise.tuning.schedule import DEFAULT
from ridgewise.tuning.search import Search
from ridgewise.tuning.splits import Plan
from ridgewise.uncertainty.bounds import target_scale, varies

# A search repeats its work, so from this many rows on even its small jobs are worth compiling.
_COMPILED_ROWS, _EVALUATIONS = 400, 100


@dataclass(frozen=True)
class Trial:
    """A search's outcome. The task's targets, and the choice's predictions, are `(Y - centre) / scale`."""

    task: TuningTask
    plan: Plan
    choice: Choice
    centre: np.ndarray
    scale: np.ndarray
    history: list[dict[str, Any]]

    def in_units(self, predictions: np.ndarray) -> np.ndarray:
        """Back on the scale of the user's targets."""
        return predictions * self.scale + self.centre

    def rescored(self, check: np.ndarray, calibration: np.ndarray) -> "Trial":
        """With another model's predictions, in the user's units, for the rows that were set aside."""
        check, calibration = ((each - self.centre) / self.scale for each in (check, calibration))
        return replace(self, choice=replace(self.choice, check=check, calibration=calibration))


def run_trials(
    engine: Engine, sample: Sample, plans: list[Plan], settings: Settings, candidates: tuple[str | None, ...]
) -> list[Trial]:
    """Search under each plan in turn. They share `max_time` equally."""
    searching = copy(engine)
    searching.repeats = _EVALUATIONS if len(sample) >= _COMPILED_ROWS else 1
    start, share = time.monotonic(), (settings.max_time or np.inf) / len(plans)
    trials: list[Trial] = []
    for number, plan in enumerate(plans, start=1):
        trials.append(_run(searching, sample, plan, settings, candidates, start + number * share))
        # Calibration must describe the kind of model that is kept.
        candidates = (
            candidates if trials[0].choice.approximation == "subset" else (trials[0].choice.approximation,)
        )
    return trials


def _run(
    engine: Engine,
    sample: Sample,
    plan: Plan,
    settings: Settings,
    candidates: tuple[str | None, ...],
    deadline: float,
) -> Trial:
    Y, weights = sample.of_leaders(sample.rows.Y), sample.weights / sample.usual_weight
    known = plan.training
    centre = weighted_mean(Y[known], weights[known])
    spread = np.where(varies(Y[known]), target_scale(Y[known], weights[known]), target_scale(Y, weights))
    scale = np.ones(len(spread)) if settings.classifies else np.where(spread > 0, spread, 1.0)
    task = TuningTask(
        engine,
        sample.taught_by(known),
        (Y - centre) / scale * varies(Y),
        weights,
        ClassificationLoss(centre) if settings.classifies else regression_loss,
        not settings.classifies,
    )
    refiner = Refiner(len(Y), deadline, DEFAULT)
    if not task.Y.any():
        choice = Choice(settings.kernel or Gaussian(), 1.0)
    else:
        choice = choose(
            Search(task, plan, refiner, _objective(settings, plan), settings.tol, DEFAULT),
            settings,
            candidates,
        )
    return Trial(task, plan, choice, centre, scale, refiner.history)


def _objective(settings: Settings, plan: Plan) -> str:
    if plan.exchangeable:
        # The only `cv` that leaves rows exchangeable is leave-one-out.
        return settings.objective if settings.cv is None else "loo"
    if settings.objective in ("loo", "marginal_likelihood"):
        raise ValueError(
            f"objective={settings.objective!r} treats all rows alike, so it cannot follow cv or groups."
        )
    return settings.objective
