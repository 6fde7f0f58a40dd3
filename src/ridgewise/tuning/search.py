"""The search for a kernel and a ridge, from few rows and few parameters to many."""

from dataclasses import dataclass, replace

import numpy as np

from ridgewise.engines import Weights
from ridgewise.engines.operator import ROUNDING
from ridgewise.kernels import Kernel
from ridgewise.tuning.descent import Curvature
from ridgewise.tuning.objectives import Evaluation, HoldOut, LeaveOneOut, MarginalLikelihood, Objective, Task
from ridgewise.tuning.refiner import Refined, Refiner, SomeSpace, log
from ridgewise.tuning.spaces import FAMILIES, Given, Space, Tabular, knob
from ridgewise.tuning.splits import Plan
from ridgewise.tuning.warps import PIECES, Knots

# Up to this many tuning rows, the default objective uses the inverse of their whole matrix.
SMALL = int(knob("SMALL", 1200))
# Past these widths: the metric is diagonal plus low rank; columns are not warped.
_FULL_METRIC, _WARPED = 40, 300
_LOW_RANK = 8
OVERALL = ("ridge", "scale", "second_weight", "second_scale")


@dataclass(frozen=True)
class Level:
    """How much data a stage looks at: rows in each inner set, rows scored, and inner sets."""

    inner: int
    scored: int
    folds: int


RACE, COARSE, FINE = (
    Level(500, 2000, 2),
    Level(int(knob("CI", 1000)), int(knob("CS", 8000)), int(knob("CF", 2))),
    Level(2500, 8000, 1),
)
_JUDGE_ROWS = 3000
# Each enlargement, with its evaluations. It stays if it cuts the check rows' error by this share.
STAGES = {"length scales": 25, "rank warps": 10, "metric": 35, "free warps": 18, "second kernel": 15}
_MARGIN = 0.002


class Search:
    def __init__(self, task: Task, plan: Plan, refine: Refiner, objective: str, tol: float) -> None:
        self.task, self.plan, self.refine, self.tol = task, plan, refine, tol
        self.small = plan.exchangeable and plan.inner_rows <= SMALL
        self.kind = objective
        if objective == "auto":
            self.kind = "kfold" if not self.small else "marginal_likelihood" if task.is_regression else "loo"
        self.can_check = len(plan.check) > 0
        self.rng, self.curvature = np.random.default_rng(0), Curvature()

    def objective(self, level: Level, rows: np.ndarray | None = None) -> Objective:
        if self.kind in ("loo", "marginal_likelihood"):
            pool = self.plan.parts[0].inner[: int(1.2 * level.inner)] if rows is None else rows
            return (LeaveOneOut if self.kind == "loo" else MarginalLikelihood)(self.task, pool)
        # Folds are added until the inner sets can have the rows that the level asks for, or most rows.
        count = level.folds if self.plan.inner_rows * (1 - 1 / max(level.folds, 2)) >= level.inner else 4
        return HoldOut(
            self.task,
            self.plan.tuning_folds(level.inner, level.scored, 1 if self.kind == "holdout" else count),
        )

    def check_loss(self, space: Space, rows: int = _JUDGE_ROWS) -> float:
        judge = HoldOut(self.task, self.plan.check_folds(rows))
        try:
            return self.task.score(judge.predict(space.kernel, space.alpha), judge.scored).value
        except np.linalg.LinAlgError:
            return np.inf

    def certifiable(self, refined: Refined[SomeSpace]) -> SomeSpace:
        """Hold the ridge where the final solve's rounding, about `noise |weights| / ridge^1.5`, meets tol."""
        weights, noise = self.task.weights, np.exp(min(refined.loss, 0.0))
        rounding = 8 * ROUNDING * noise * np.sqrt(len(weights) * (weights @ weights))
        floor = np.clip((rounding / self.tol) ** (2 / 3), 1e-12 * len(weights), 0.01)
        return refined.space.with_floor(float(floor))

    def race(
        self,
        stage: str,
        starts: list[Space],
        objective: Objective,
        evaluations: int,
        only: tuple[str, ...] | None = None,
    ) -> Refined:
        results: list[Refined] = []
        for start in starts:
            if not (results and self.refine.out_of_time):
                results.append(
                    self.refine(
                        f"{stage}: {getattr(start, 'family', 'given')}", start, objective, evaluations, only
                    )
                )
        winner = min(results, key=lambda result: result.loss)
        for result in results:
            if result is not winner:
                self.refine.discard(result)
        return winner

    def starts(self, kernel: Kernel | None) -> list[Space]:
        sample = self.task.X[self.plan.parts[0].inner[:5000]]
        if kernel is not None:
            one = np.ones((1, 1))
            names = self.task.engine.operator(kernel, sample[:1]).contract(Weights(one, one)).parameters
            return [Given.around(kernel, list(names))]
        # A column's outliers do not make typical pairs any further apart.
        unit = 1 / np.sqrt(2 * np.minimum(sample.var(axis=0), 1.5).sum() + 1e-12)
        start = Tabular(family="", blocks={}, knots=Knots.of(sample), unit=min(unit, 10.0)).with_blocks(
            ridge=0, scale=0
        )
        if sample.shape[1] <= _FULL_METRIC and self.can_check:
            start = start.with_blocks(axes=np.zeros(sample.shape[1]))
        return [replace(start, family=family) for family in FAMILIES]

    def enlargements(self, space: Tabular, stage: str) -> Tabular | None:
        features, blocks = self.task.X.shape[1], space.blocks
        if stage == "length scales" and "axes" not in blocks:
            return space.with_blocks(axes=np.zeros(features))
        if stage == "rank warps" and features <= _WARPED and space.knots.flexible.any():
            return space.with_blocks(ranks=np.zeros(features))
        if stage == "metric" and features > 1:
            if features <= _FULL_METRIC:
                return space.with_blocks(mix=np.zeros((features, features)))
            # Zero would be a stationary point.
            return space.with_blocks(mix=self.rng.normal(size=(features, _LOW_RANK)) * 0.03)
        if stage == "free warps" and features <= _FULL_METRIC and space.knots.flexible.any():
            return space.with_blocks(
                ranks=blocks.get("ranks", np.zeros(features)), bends=np.zeros((features, PIECES))
            )
        if stage == "second kernel" and features <= _WARPED:
            axes = blocks.get("axes", np.zeros(features))
            family = list(FAMILIES)[int(knob("F2", 4))]
            return replace(space, second_family=family).with_blocks(
                second_weight=knob("W2", -2),
                second_scale=blocks["scale"] + knob("SC2", 0),
                second_axes=axes / 2,
            )
        return None

    def _tried(
        self, stage: str, larger: Tabular, evaluations: int, best: float
    ) -> tuple[Tabular, float] | None:
        """The enlarged space after tuning, with its loss on the check rows, if that beats `best`."""
        log.info("Trying %s", stage)
        curvature = Curvature()
        trial = self.refine(stage, larger, self.objective(COARSE), evaluations, curvature=curvature)
        space, loss = self.certifiable(trial), self.check_loss(trial.space)
        if "second_weight" in space.blocks and loss < best:
            # The gain may come from the further steps alone, and one kernel is twice as fast as two.
            single = space.without("second_weight", "second_scale", "second_axes")
            if (alone := self.check_loss(single)) < loss + 2 * _MARGIN:
                space, loss, curvature = single, alone, self.curvature
        log.debug("      check %.4f -> %.4f", np.exp(best), np.exp(loss))
        if not loss < best - _MARGIN:
            self.refine.discard(trial)
            return None
        self.curvature = curvature
        return space, loss

    def coarse(self, kernel: Kernel | None, stages: dict[str, int] = STAGES) -> Space:
        """The best form of kernel, tuned on about a thousand rows."""
        log.info("Racing kernel families")
        space = self.certifiable(self.race("race", self.starts(kernel), self.objective(RACE), 10))
        evaluations = 10 if isinstance(space, Tabular) and self.can_check else 40
        space = self.certifiable(
            self.refine("start", space, self.objective(COARSE), evaluations, curvature=self.curvature)
        )
        if not (isinstance(space, Tabular) and self.can_check):
            return space
        best = space, self.check_loss(space)
        for stage, evaluations in stages.items():
            larger = self.enlargements(best[0], stage)
            if larger is not None and not self.refine.out_of_time:
                best = self._tried(stage, larger, evaluations, best[1]) or best
        return best[0]

    def fine(self, space: Space) -> Space:
        if self.refine.out_of_time:
            return space
        log.info("Refining on more rows")
        objective = self.objective(FINE, np.arange(len(self.task.Y)) if self.small else None)
        evaluations = (
            20 if self.small else int(knob("EF", 12)) if self.plan.inner_rows > 2 * FINE.inner else 6
        )
        return self.certifiable(
            self.refine("more rows", space, objective, evaluations, curvature=self.curvature)
        )

    def finish(self, space: Space, rows: int | None = None) -> tuple[Space, Evaluation | None]:
        """Fit the ridge and the overall scale at full density, and predict the rows that were set aside."""
        if not self.can_check:
            return space, None
        log.info("Fitting the ridge to all rows")
        objective = HoldOut(
            self.task, self.plan.check_folds(_JUDGE_ROWS if self.refine.out_of_time else rows, watch=True)
        )
        # Where the last level already had most of the rows, the few check rows could only add noise.
        evaluations = int(knob("EL", 4)) if self.plan.inner_rows > 1.5 * FINE.inner else 1
        result = self.refine("all rows", space, objective, evaluations, OVERALL, tolerance=2e-3, patience=0)
        return result.space, result.evaluation
