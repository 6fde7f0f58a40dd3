"""The members that one plan gives, and their weights."""

import logging
import time
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ridgewise.auto.affording import LARGE_KINDS, affordable_rows
from ridgewise.auto.approximating import approximate
from ridgewise.auto.roster import candidates_of
from ridgewise.auto.sample import Sample
from ridgewise.auto.settings import Settings
from ridgewise.auto.study import FLEXIBLE, Choice, Study
from ridgewise.auto.timeline import Timeline
from ridgewise.auto.user_kernel import to_encoded
from ridgewise.auto.voting import Vote
from ridgewise.auto.workshop import Candidate, Workshop
from ridgewise.engines import Engine
from ridgewise.kernels import Gaussian
from ridgewise.models.committee import weighted_std
from ridgewise.tuning.refiner import Refiner
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.splits import Plan

log = logging.getLogger("ridgewise")

# A search repeats its work, so from this many rows, or this much work, even its small jobs are compiled.
_COMPILED_ROWS, _COMPILED_WORK, _EVALUATIONS = 400, 6e5, 100

# Targets, predictions and slopes, for each member, and the pieces of a link for classes.
_BYTES_PER_TARGET = 160


@dataclass(frozen=True)
class Trial:
    """A study's outcome."""

    study: Study
    choices: list[Choice]
    schedule: Schedule
    history: list[dict[str, Any]]

    @property
    def plan(self) -> Plan:
        """The roles of the rows."""
        return self.study.plan

    @property
    def approximation(self) -> str | None:
        """The kind of model, which only a committee of one can be other than exact."""
        return self.choices[0].approximation

    def _predictions(self, calibration: bool) -> tuple[np.ndarray, list[np.ndarray]]:
        """The calibration or the check rows, if they were predicted, and each choice's predictions."""
        each = [choice.calibration if calibration else choice.check for choice in self.choices]
        if known := [own for own in each if own is not None]:
            return self.plan.calibration if calibration else self.study.check, known
        return self.plan.calibration[:0], [self.study.task.Y[:0]] * len(each)

    @cached_property
    def honest_vote(self) -> Vote:
        """The vote of the check rows alone, which the calibration rows may therefore measure."""
        rows, predictions = self._predictions(calibration=False)
        return Vote.of(self.study, self.choices, predictions, rows, self.schedule)

    @cached_property
    def final_vote(self) -> Vote:
        """The vote of all the rows that were set aside."""
        (first, check), (second, calibration) = self._predictions(False), self._predictions(True)
        predictions = [np.vstack(pair) for pair in zip(check, calibration, strict=True)]
        return Vote.of(self.study, self.choices, predictions, np.concatenate([first, second]), self.schedule)

    def rehearse(self, X: np.ndarray, vote: Vote) -> np.ndarray:
        """The predictions of a committee that has seen only inner rows, on the vote's scale."""
        blank = np.zeros((len(X), self.study.Y.shape[1]))
        pairs = zip(self.choices, vote.weights, strict=True)
        return vote(
            [choice.rehearsal(X) if weight and choice.rehearsal else blank for choice, weight in pairs]
        )

    def disagreement(self, calibration: bool) -> np.ndarray:
        """The std of the members' predictions for the calibration or the check rows, in y's units."""
        vote, predictions = self.honest_vote, self._predictions(calibration)[1]
        return (
            weighted_std(np.array(vote.each(predictions)) - vote(predictions), vote.weights)
            * self.study.scale
        )

    def predicted(self, calibration: bool) -> tuple[np.ndarray, np.ndarray]:
        """The calibration or the check rows, and the committee's predictions in y's units or as logits."""
        rows, predictions = self._predictions(calibration)
        together = self.honest_vote(predictions)
        return rows, self.study.in_units(together) if self.study.task.is_regression else together


def run_trials(
    engine: Engine,
    sample: Sample,
    plans: list[Plan],
    settings: Settings,
    candidates: tuple[str | None, ...],
    timeline: Timeline | None,
) -> list[Trial]:
    """Search under each plan in turn. They share `max_time` equally."""
    rows, outputs = sample.rows.Y.shape
    engine.require_memory(
        _BYTES_PER_TARGET * rows * outputs,
        f"Tuning on {rows:,} rows with {outputs:,} outputs or classes",
        "Use fewer rows.",
    )
    searching = copy(engine)
    large = len(sample) >= _COMPILED_ROWS or len(sample) ** 2 * (sample.X.shape[1] + 10) >= _COMPILED_WORK
    searching.repeats = _EVALUATIONS if large else 1
    start, share = time.monotonic(), (settings.max_time or np.inf) / len(plans)
    trials: list[Trial] = []
    for number, plan in enumerate(plans, start=1):
        workshop = _workshop(searching, sample, plan, settings, timeline, start + number * share)
        choices = _choices(workshop, settings, candidates, trials)
        trials.append(Trial(workshop.study, choices, workshop.schedule, workshop.refiner.history))
        # Calibration must describe the kind of model that is kept.
        if (kind := trials[0].approximation) is not None:
            candidates = LARGE_KINDS[1:] if kind == "subset" else (kind,)
    return trials


def _settled(trials: list[Trial]) -> set[tuple[str, str]]:
    return {
        (choice.name, choice.link)
        for trial in trials
        for choice, weight in zip(trial.choices, trial.final_vote.weights, strict=True)
        if weight and choice.name not in FLEXIBLE
    }


def _workshop(
    engine: Engine, sample: Sample, plan: Plan, settings: Settings, timeline: Timeline | None, deadline: float
) -> Workshop:
    schedule = settings.schedule.within(engine.max_memory)
    schedule = schedule if timeline is None else schedule.for_forecasts()
    study = Study.of(engine, sample, plan, schedule.small_rows)
    refiner = Refiner(len(sample), deadline, schedule)
    encoding = sample.learned.encoding
    given = None if settings.kernel is None else to_encoded(settings.kernel, encoding)
    return Workshop(study, encoding, refiner, _objective(settings, plan), timeline, given)


def _choices(
    workshop: Workshop, settings: Settings, kinds: tuple[str | None, ...], earlier: list[Trial]
) -> list[Choice]:
    study = workshop.study
    if not study.task.Y.any():
        return [Choice("mean", workshop.given or Gaussian(), 1.0)]
    if kinds != (None,):
        return [approximate(workshop, settings, kinds)]
    candidates = list(candidates_of(workshop))
    log.info("Weighing the members")
    weights = np.ones(len(candidates))
    if not study.small:
        weights = Trial(
            study, [each.choice for each in candidates], workshop.schedule, []
        ).honest_vote.weights
    may_decline = settings.approximation == "auto" and not earlier and workshop.timeline is None
    if may_decline and affordable_rows(workshop, candidates[weights.argmax()].choice) < len(study.Y):
        return [approximate(workshop, settings, LARGE_KINDS[1:])]
    return _exact_members(workshop, candidates, weights > 0, _settled(earlier))


def _exact_members(
    workshop: Workshop, candidates: list[Candidate], passed: np.ndarray, settled: set[tuple[str, str]]
) -> list[Choice]:
    """Only the candidates that `passed` a vote of their sketches are solved on many rows.

    Members whose name and link are `settled` get their final hyperparameters from an earlier trial.
    """
    study, schedule = workshop.study, workshop.schedule
    # A sketch sees few rows of each level, where mean targets come from all. So it cannot rule out
    # the first member, whose levels have intercepts.
    passed[0] |= workshop.encoding.is_code.any()
    # In time the check rows share their periods with the rows that tuned, which flatters flexible members.
    # So the others stay in the final vote, if only as sketches.
    keeps_all = study.forward and len(study.plan.calibration)
    kept, choices = [], []
    for candidate, has_passed in zip(candidates, passed, strict=True):
        if has_passed:
            choices.append(replace(candidate.validated(), rehearsal=candidate.choice.rehearsal))
        elif keeps_all:
            choices.append(study.calibrated(candidate.choice, [], schedule.judge_rows))
        else:
            continue
        kept.append(candidate)
    weights = Trial(study, choices, schedule, []).final_vote.weights
    if workshop.has_smooth_member and not settled:
        weights = np.ones(len(choices))  # all are compared by their likelihood
    return [
        candidate.finalised(choice) if weight and (choice.name, choice.link) not in settled else choice
        for candidate, choice, weight in zip(kept, choices, weights, strict=True)
    ]


def _objective(settings: Settings, plan: Plan) -> str:
    if plan.exchangeable:
        # The only `cv` that leaves rows exchangeable is leave-one-out.
        return settings.objective if settings.cv is None else "loo"
    if settings.objective in ("loo", "marginal_likelihood"):
        raise ValueError(
            f"objective={settings.objective!r} treats all rows alike, so it cannot follow cv or groups."
        )
    return settings.objective
