"""The search for a kernel and a ridge, from few rows and few parameters to many."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ridgewise.engines.operator import ROUNDING
from ridgewise.kernels import Kernel
from ridgewise.tuning.descent import Curvature
from ridgewise.tuning.enlargements import ENLARGEMENTS, Enlargement, starts
from ridgewise.tuning.objectives import Evaluation, HoldOut, LeaveOneOut, MarginalLikelihood, Objective, Task
from ridgewise.tuning.refiner import Budget, Refined, Refiner, SomeSpace, log
from ridgewise.tuning.spaces import Space, Tabular
from ridgewise.tuning.splits import Plan

# Up to this many tuning rows, the default objective uses the inverse of their whole matrix.
_SMALL = 1200
_JUDGE_ROWS, _STEPPING_ROWS = 2500, 10_000
_OVERALL = ("ridge", "scale", "second_weight", "second_scale")


@dataclass(frozen=True)
class Level:
    """How much data a stage looks at: rows in each inner set, rows scored, and inner sets."""

    inner: int
    scored: int
    folds: int
    # The rows of an objective that inverts their matrix.
    inverted: int


_RACE, _COARSE, _FINE = Level(400, 1400, 2, 250), Level(1000, 8000, 2, _SMALL), Level(2500, 10_000, 1, 3000)


@dataclass(frozen=True)
class Verdict:
    """A loss on the check rows, and each row's pull on it."""

    loss: float
    influence: np.ndarray

    def beats(self, other: "Verdict", margin: float, confidence: float) -> bool:
        """Whether it is better by `margin`, and by `confidence` standard errors."""
        noise = np.std(self.influence - other.influence) / np.sqrt(len(self.influence))
        return bool(self.loss < other.loss - max(margin, confidence * noise))


class Search:
    def __init__(self, task: Task, plan: Plan, refine: Refiner, objective: str, tol: float) -> None:
        self.task, self.plan, self.refine, self.tol = task, plan, refine, tol
        self.small = plan.exchangeable and plan.inner_rows <= _SMALL
        self.can_check = len(plan.check) > 0
        default = "kfold" if not self.small else "marginal_likelihood" if task.is_regression else "loo"
        self.kind = default if objective == "auto" else objective
        # Of the last descent in all the variables of the space that is being kept.
        self._curvature = Curvature()

    def objective(self, level: Level, rows: np.ndarray | None = None) -> Objective:
        if self.kind in ("loo", "marginal_likelihood"):
            pool = self.plan.parts[0].inner[: level.inverted] if rows is None else rows
            return (LeaveOneOut if self.kind == "loo" else MarginalLikelihood)(self.task, pool)
        # Where rows are short, four folds give each inner set most of them, and still score them all.
        count = level.folds if self.plan.inner_rows >= 2 * level.inner else 4
        # Wide tables score fewer rows, as each costs more.
        scored = int(level.scored * np.clip(17 / self.task.X.shape[1], 0.35, 1))
        folds = self.plan.tuning_folds(level.inner, scored, 1 if self.kind == "holdout" else count)
        return HoldOut(self.task, folds)

    def verdict(self, space: Space, rows: int = _JUDGE_ROWS) -> Verdict:
        judge = HoldOut(self.task, self.plan.check_folds(rows))
        try:
            score = self.task.score(judge.predict(space.kernel, space.alpha), judge.scored)
        except np.linalg.LinAlgError:
            return Verdict(np.inf, np.ones(judge.scored_rows))
        weights = self.task.emphasis(judge.scored)
        return Verdict(score.value, (score.influence - score.influence.mean()) * weights / weights.mean())

    def _certifiable(self, refined: Refined[SomeSpace]) -> SomeSpace:
        """Hold the ridge where the final solve's rounding, about `noise |weights| / ridge^1.5`, meets tol."""
        weights, noise = np.minimum(self.task.weights, 100), np.exp(min(refined.loss, 0.0))
        rounding = 8 * ROUNDING * noise * np.sqrt(len(weights) * (weights @ weights))
        # A very small tol must not buy its certificate with a worse model.
        floor = np.clip((rounding / max(self.tol, 1e-5)) ** (2 / 3), 1e-12 * len(weights), 0.01)
        floor *= self.task.prior_variance(refined.space.kernel)
        return refined.space.with_floor(float(floor))

    def race(
        self, stage: str, runners: Sequence[Space], objective: Objective, only: Sequence[str] | None = None
    ) -> Refined:
        results: list[Refined] = []
        for runner in runners:
            if not (results and self.refine.out_of_time):
                name = f"{stage}: {runner.family}" if isinstance(runner, Tabular) else stage
                results.append(self.refine(name, runner, objective, Budget(9), only))
        winner = min(results, key=lambda result: result.loss)
        for result in results:
            if result is not winner:
                result.discard()
        return winner

    def coarse(self, kernel: Kernel | None, enlargements: Sequence[Enlargement] = ENLARGEMENTS) -> Space:
        """The best form of kernel, tuned on about a thousand rows."""
        log.info("Racing kernel families")
        runners = starts(self.task, self.plan.parts[0].inner[:5000], kernel, self.can_check)
        space, objective = (
            self._certifiable(self.race("race", runners, self.objective(_RACE))),
            self.objective(_COARSE),
        )
        grows = isinstance(space, Tabular) and self.can_check
        kept = self.refine("start", space, objective, Budget(8 if grows else 40), curvature=self._curvature)
        if not grows:
            return self._certifiable(kept)
        verdict, families = self.verdict(kept.space), {kept.space.family}
        for enlargement in enlargements:
            larger = enlargement.apply(self._certifiable(kept), objective.scored_rows)
            if larger is None or self.refine.out_of_time:
                continue
            # No family is tried twice, and nothing with nearly as many new variables as there are rows.
            crowded = larger.size - kept.space.size > 0.75 * objective.scored_rows
            if crowded or (enlargement.only and larger.family in families):
                continue
            families.add(larger.family)
            kept, verdict = self._tried(enlargement, larger, objective, kept, verdict)
        return self._certifiable(kept)

    def _tried(
        self, enlargement: Enlargement, larger: Tabular, objective: Objective, kept: Refined, verdict: Verdict
    ) -> tuple[Refined, Verdict]:
        """Tune the larger model in legs, for as long as each leaves the check rows better off."""
        log.info("Trying %s", enlargement.name)
        # On a small table the priors do most of the guarding, and a few check rows prove little.
        margin, confidence = (0.002, 0.0) if self.small else (enlargement.margin, 0.7)
        promised, curvature = kept.loss - enlargement.promise, Curvature()
        legs: list[Refined] = []
        best, best_verdict = kept, verdict
        for evaluations in enlargement.legs:
            budget = Budget(evaluations, to_beat=np.inf if self.small else promised)
            legs.append(self.refine(enlargement.name, larger, objective, budget, enlargement.only, curvature))
            judged = (
                self.verdict(legs[-1].space)
                if legs[-1].loss < promised
                else Verdict(np.inf, verdict.influence)
            )
            if judged.loss > verdict.loss or best_verdict.beats(judged, 0.0, 1.0):
                break
            improving = judged.loss < best_verdict.loss and len(legs[-1].records) == evaluations
            if judged.beats(verdict, margin, confidence):
                best, best_verdict = legs[-1], judged
            if self.refine.out_of_time or not improving:
                break
            larger = legs[-1].space
        while legs and legs[-1] is not best:
            legs.pop().discard()
        if legs and not enlargement.only:
            self._curvature = curvature
        return best, best_verdict

    def fine(self, space: Space) -> Space:
        if self.refine.out_of_time:
            return space
        log.info("Refining on more rows")
        objective = self.objective(_FINE, np.arange(len(self.task.Y)) if self.small else None)
        budget = (
            Budget(20) if self.small else Budget(8 if self.plan.inner_rows >= 2 * _FINE.inner else 6, 1e-3, 1)
        )
        return self._certifiable(
            self.refine("more rows", space, objective, budget, curvature=self._curvature)
        )

    def finish(self, space: Space, rows: int | None = None) -> tuple[Space, Evaluation | None]:
        """Fit the ridge and the overall scale at full density, and predict the rows that were set aside."""
        if not self.can_check:
            return space, None
        log.info("Fitting the ridge to all rows")
        rows, known = min(rows or self.plan.inner_rows, self.plan.inner_rows), _FINE.inner
        curvature = Curvature(typical=1.5)
        # An evaluation costs the square of its rows, so a large table takes most of its steps on fewer.
        for size in (_STEPPING_ROWS, rows) if rows > 1.5 * _STEPPING_ROWS else (rows,):
            folds = self.plan.check_folds(_JUDGE_ROWS if self.refine.out_of_time else size, watch=True)
            # The further the last level was from this density, the more there is to correct.
            doublings, known = float(np.clip(np.log2(size / known), 0, 2)), size
            steps = 1 if size > 1.5 * _STEPPING_ROWS else max(1, int(doublings))
            budget = Budget(steps, 4e-3, 0, blind_step=0.1 * doublings)
            result = self.refine("all rows", space, HoldOut(self.task, folds), budget, _OVERALL, curvature)
            space = result.space
        return result.space, result.evaluation
