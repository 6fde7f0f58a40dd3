"""The search for a kernel and a ridge, from few rows and few parameters to many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ridgewise.engines.operator import ROUNDING
from ridgewise.kernels import Kernel
from ridgewise.tuning.descent import Curvature
from ridgewise.tuning.enlargements import ENLARGEMENTS, Enlargement, starts
from ridgewise.tuning.maps.trend import Trend
from ridgewise.tuning.objectives import (
    HoldOut,
    LeaveOneOut,
    MarginalLikelihood,
    ObjectiveValue,
    TuningObjective,
    TuningTask,
)
from ridgewise.tuning.refiner import Refined, Refiner, SomeSpace, log
from ridgewise.tuning.schedule import Budget, Level, Schedule
from ridgewise.tuning.spaces import RIDGE_AND_SCALE, Space, Tabular
from ridgewise.tuning.splits import Plan

# For the estimate of the final solve's rounding: its safety factor, and the most that one weight counts.
_ROUNDING_SAFETY = 8
_HEAVIEST_WEIGHT = 100
# The ridge's floor lets a solve reach this share of std(y). It is fixed, so that `tol` changes no model.
_CERTIFIABLE = 1e-3
# The range of the ridge's floor, beside the prior variance.
_LOWEST_FLOOR_PER_ROW = 1e-12
_HIGHEST_FLOOR = 0.01
_MOST_EXTRAPOLATION = 2.0
_LEAST_DIRECT_RIDGE = 1e-14


@dataclass(frozen=True)
class Verdict:
    """A loss on the check rows, and each row's influence on it."""

    loss: float
    influence: np.ndarray

    def beats(self, other: "Verdict", margin: float, confidence: float) -> bool:
        """Whether it is better by `margin`, and by `confidence` standard errors."""
        noise = np.std(self.influence - other.influence) / np.sqrt(len(self.influence))
        return bool(self.loss < other.loss - max(margin, confidence * noise))


@dataclass(frozen=True)
class Lead:
    """What the plain members found: each column's log weight, and their losses on the check rows."""

    axes: np.ndarray
    linear: float
    curved: float


class Search:
    """The stages of a search: call `coarse`, `fine` and `finish`, each on the result of the last.

    `objective` is "auto", "holdout", "kfold", "loo" or "marginal_likelihood".
    """

    def __init__(
        self, task: TuningTask, plan: Plan, refiner: Refiner, objective: str, schedule: Schedule
    ) -> None:
        self.task = task
        self.plan = plan
        self.refiner = refiner
        self.schedule = schedule
        self.small = plan.exchangeable and plan.inner_rows <= schedule.small_rows
        self.can_check = len(plan.check) > 0
        self.kind = self._default_kind() if objective == "auto" else objective
        # Of the last descent in all the variables of the space that is being kept.
        self._curvature = Curvature()
        # Whether there is enough beyond a linear model for a richer kernel to gain something.
        self.is_promising = True
        # Of each model in the last stage.
        self._last_rows = 1

    def _default_kind(self) -> str:
        # Only the likelihood has a use for a known noise.
        if not self.small and (self.task.noise is None or not self.plan.exchangeable):
            return "kfold"
        return "marginal_likelihood" if self.task.is_regression else "loo"

    def _is_scarce(self, level: Level) -> bool:
        """Whether the rows are too few for two disjoint inner sets."""
        return self.plan.inner_rows < 2 * level.inner

    def objective(self, level: Level, rows: np.ndarray | None = None) -> TuningObjective:
        """The objective at a level. One that inverts a matrix does so for `rows`, if they are given."""
        schedule = self.schedule
        if self.kind in ("loo", "marginal_likelihood"):
            pool = self.plan.parts[0].inner[: level.inverted] if rows is None else rows
            return (LeaveOneOut if self.kind == "loo" else MarginalLikelihood)(self.task, pool)
        if self.kind == "holdout":
            folds = 1
        elif self._is_scarce(level):
            folds = level.scarce_folds
        else:
            folds = level.folds
        share = np.clip(schedule.fully_scored_features / self.task.X.shape[1], schedule.least_scored_share, 1)
        tuning = self.plan.tuning_folds(level.inner, int(level.scored * share), folds)
        return HoldOut(self.task, tuning, schedule.forgives_drift)

    def verdict(self, space: Space, rows: int | None = None) -> Verdict:
        """Score the check rows with a model of `rows` rows: by default, the schedule's `judge_rows`."""
        judge = HoldOut(self.task, self.plan.check_folds(rows or self.schedule.judge_rows))
        try:
            score = self.task.score(judge.predict(space.kernel, space.alpha), judge.scored)
        except np.linalg.LinAlgError:
            return Verdict(np.inf, np.ones(judge.scored_rows))
        weights = self.task.weights[judge.scored]
        return Verdict(score.value, (score.influence - score.influence.mean()) * weights / weights.mean())

    @property
    def least_ridge(self) -> float:
        """For a direct solve in float64, beside the prior variance."""
        return _LEAST_DIRECT_RIDGE * max(1.0, len(self.task.Y) / 100) ** 1.5

    def certifiable(self, refined: Refined[SomeSpace], precise: bool = True) -> SomeSpace:
        """Hold the ridge where the final solve's rounding, about `noise |weights| / ridge^1.5`, is small."""
        if self.small and self.task.is_regression and precise:
            # A direct solve has a pointwise bound, which holds between the rows at a far smaller ridge.
            return refined.space.with_floor(self.least_ridge * self.task.prior_variance(refined.space.kernel))
        weights = np.minimum(self.task.weights, _HEAVIEST_WEIGHT)
        noise = np.exp(min(refined.loss, 0.0))
        rounding = _ROUNDING_SAFETY * ROUNDING * noise * np.sqrt(len(weights) * (weights @ weights))
        floor = (rounding / _CERTIFIABLE) ** (2 / 3)
        floor = np.clip(floor, _LOWEST_FLOOR_PER_ROW * len(weights), _HIGHEST_FLOOR)
        floor *= self.task.prior_variance(refined.space.kernel)
        return refined.space.with_floor(float(floor))

    def race(
        self,
        stage: str,
        candidates: Sequence[Space],
        objective: TuningObjective,
        only: Sequence[str] | None = None,
    ) -> Refined:
        """Tune each candidate briefly, and keep the best. The first is evaluated even past the deadline."""
        results: list[Refined] = []
        for space in candidates:
            name = f"{stage}: {space.family}" if isinstance(space, Tabular) else stage
            results.append(self.refiner.refine(name, space, objective, self.schedule.race_budget, only=only))
            if self.refiner.out_of_time:
                break
        winner = min(results, key=lambda result: result.loss)
        for result in results:
            if result is not winner:
                result.discard()
        return winner

    def coarse(
        self,
        kernel: Kernel | None,
        enlargements: Sequence[Enlargement] = ENLARGEMENTS,
        trend: Trend | None = None,
        lead: Lead | None = None,
    ) -> Space:
        """The best form of kernel, beside any `trend`, or the user's `kernel`, tuned at the coarse level."""
        log.info("Racing kernel families")
        schedule = self.schedule
        sample = self.plan.parts[0].inner[: schedule.sample_rows]
        candidates = starts(
            self.task, sample, kernel, self.can_check, schedule, None if lead is None else lead.axes
        )
        if trend is not None:
            candidates = [each.with_map(trend, trend=0) for each in candidates if isinstance(each, Tabular)]
        candidates = [replace(each, interpolates=self.task.interpolates) for each in candidates]
        # The few rows of a race say too little about each of many columns.
        only = RIDGE_AND_SCALE if kernel is None and self.task.X.shape[1] > schedule.narrow_features else None
        space = self.certifiable(self.race("race", candidates, self.objective(schedule.race_level), only))
        objective = self.objective(schedule.coarse_level)
        self._last_rows = objective.inner_rows
        grows = isinstance(space, Tabular) and self.can_check
        budget = schedule.start_budget if grows else schedule.fixed_form_budget
        kept = self.refiner.refine("start", space, objective, budget, curvature=self._curvature)
        if grows:
            verdict = self.verdict(kept.space)
            if lead is not None:
                self.is_promising = lead.linear - min(lead.curved, verdict.loss) > schedule.least_curvature
            if self.is_promising and len(self.plan.check) >= schedule.fewest_judges:
                kept = self._enlarged(kept, verdict, enlargements, objective)
        return self.certifiable(kept)

    def _enlarged(
        self,
        kept: Refined[Tabular],
        verdict: Verdict,
        enlargements: Sequence[Enlargement],
        objective: TuningObjective,
    ) -> Refined[Tabular]:
        """Try each enlargement in turn, on the best model so far."""
        families = {kept.space.family}
        for enlargement in enlargements:
            if self.refiner.out_of_time:
                break
            larger = enlargement.apply(self.certifiable(kept), objective.scored_rows, self.schedule)
            if larger is None:
                continue
            if larger.size - kept.space.size > self.schedule.variables_per_row * objective.scored_rows:
                continue
            # No family is tried twice.
            if larger.family != kept.space.family and larger.family in families:
                continue
            families.add(larger.family)
            kept, verdict = self._tried(enlargement, larger, objective, kept, verdict)
        return kept

    def _tried(
        self,
        enlargement: Enlargement,
        larger: Tabular,
        objective: TuningObjective,
        kept: Refined[Tabular],
        verdict: Verdict,
    ) -> tuple[Refined[Tabular], Verdict]:
        """Tune the larger model in rounds, for as long as each leaves the check rows better off."""
        log.info("Trying %s", enlargement.name)
        schedule = self.schedule
        trial = enlargement.trial(schedule)
        margin = schedule.small_margin if self.small else trial.margin
        confidence = schedule.small_confidence if self.small else schedule.confidence
        required_loss = kept.loss - trial.required_gain
        # The judge has fewer rows than the final model. Extrapolate the fall from the tuning rows to its own.
        further = np.log(max(self.plan.inner_rows / schedule.judge_rows, 1)) / np.log(
            max(schedule.judge_rows / objective.inner_rows, 2)
        )
        credit = trial.late_gain * max(kept.loss - verdict.loss, 0) * min(further, _MOST_EXTRAPOLATION)
        curvature = Curvature()
        rounds: list[Refined[Tabular]] = []
        best = kept
        best_verdict = best_plain = verdict
        for evaluations in trial.rounds:
            latest = self.refiner.refine(
                enlargement.name,
                larger,
                objective,
                Budget(evaluations, trial.tolerance, trial.patience),
                only=enlargement.only,
                curvature=curvature,
                to_beat=np.inf if self.small else required_loss,
            )
            rounds.append(latest)
            if not latest.loss < required_loss:
                break
            plain = self.verdict(latest.space)
            judged = replace(plain, loss=plain.loss - credit)
            if judged.loss > verdict.loss or best_verdict.beats(judged, 0.0, schedule.setback_confidence):
                break
            improving = judged.loss < best_verdict.loss and len(latest.records) == evaluations
            if judged.beats(verdict, margin, confidence):
                best = latest
                best_verdict, best_plain = judged, plain
            if self.refiner.out_of_time or not improving:
                break
            larger = latest.space
        while rounds and rounds[-1] is not best:
            rounds.pop().discard()
        if rounds and enlargement.only is None:
            self._curvature = curvature
        return best, best_plain

    def fine(self, space: Space) -> Space:
        """Tune every block at the fine level. A small table uses all its rows, even those set aside."""
        if self.refiner.out_of_time or not (self.is_promising or self.small):
            return space
        log.info("Refining on more rows")
        schedule = self.schedule
        objective = self.objective(schedule.fine_level, np.arange(len(self.task.Y)) if self.small else None)
        self._last_rows = objective.inner_rows
        if self.small:
            budget = schedule.small_fine_budget
        elif self._is_scarce(schedule.fine_level):
            budget = schedule.scarce_fine_budget
        else:
            budget = schedule.fine_budget
        refined = self.refiner.refine("more rows", space, objective, budget, curvature=self._curvature)
        return self.certifiable(refined)

    def finish(self, space: Space, rows: int | None = None) -> tuple[Space, ObjectiveValue | None]:
        """Fit the ridge and the overall scale at full density, and predict the rows that were set aside.

        `rows` limits that density. Without check rows, or with a known noise, nothing changes,
        and there are no predictions. Nor are there on a large table, whose steps are taken on fewer rows.
        """
        if not self.can_check or self.task.noise is not None:
            return space, None
        log.info("Fitting the ridge to all rows")
        schedule = self.schedule
        rows = min(rows or self.plan.inner_rows, self.plan.inner_rows)
        size = schedule.stepping_rows if rows > schedule.large_rows else rows
        # The further the last level was from this density, the more there is to correct.
        doublings = float(np.clip(np.log2(size / self._last_rows), 0, schedule.final_budget.evaluations))
        inner = schedule.judge_rows if self.refiner.out_of_time else size
        result = self.refiner.refine(
            "all rows",
            space,
            HoldOut(self.task, self.plan.check_folds(inner, watch=True)),
            replace(schedule.final_budget, evaluations=max(1, int(doublings))),
            only=space.overall,
            curvature=Curvature(typical=schedule.final_curvature),
            extrapolation=schedule.extrapolation * (doublings + np.log2(rows / size)),
        )
        return result.space, result.evaluation if size == rows or self.refiner.out_of_time else None
