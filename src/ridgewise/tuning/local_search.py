"""Tuning the local model itself, at the full density of the rows."""

from dataclasses import replace

import numpy as np

from ridgewise.engines.operator import spans
from ridgewise.kernels import Kernel, Warped
from ridgewise.solvers.local import nearest_columns
from ridgewise.tuning.descent import Curvature
from ridgewise.tuning.maps.warp import Warp
from ridgewise.tuning.objectives import LocalHoldOut, TuningTask
from ridgewise.tuning.refiner import log
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import FAMILIES, LOWEST_FLOOR, RIDGE_AND_SCALE, Space, Tabular

_WARP_BLOCK_ROWS = 4096


class LocalSearch:
    """Carries on from a search's coarse stage, with its rows, its refiner and its schedule."""

    def __init__(self, search: Search) -> None:
        self.search = search
        self.schedule = search.schedule
        self.part = search.plan.parts[0]

    def run(self, space: Space) -> tuple[Kernel, float]:
        """The kernel and the ridge for a local model of `schedule.neighbours` neighbours."""
        task = self.search.task
        space = space.with_floor(LOWEST_FLOOR)
        kernel = space.kernel
        if not (isinstance(space, Tabular) and isinstance(kernel, Warped)):
            space = self._tuned(task, space)
            return space.kernel, space.alpha
        # Warping every neighbour in every evaluation would cost more than all the rest.
        blocks = spans(len(task.X), _WARP_BLOCK_ROWS)
        warped = np.vstack(list(task.engine.map(lambda rows: kernel.transform(task.X[rows]), blocks)))
        space = self._tuned(replace(task, X=warped), space.without(Warp))
        return kernel.with_params(kernel=space.kernel), space.alpha

    def _tuned(self, task: TuningTask, space: Space) -> Space:
        refiner = self.search.refiner
        curvature = Curvature()
        for number in range(self.schedule.local_rounds):
            if refiner.out_of_time:
                break
            log.info("Tuning the local model, round %d of %d", number + 1, self.schedule.local_rounds)
            objective = self._objective(task, space.kernel, self._scored(number))
            if number == 0 and isinstance(space, Tabular):
                space = self._best_family(space, objective)
            space = refiner.refine(
                "local", space, objective, self.schedule.local_budget, curvature=curvature
            ).space
        return space

    def _best_family(self, space: Tabular, objective: LocalHoldOut) -> Space:
        # The L1 family scales its length scales differently, so it races only if it won before.
        families = [name for name in FAMILIES if name.startswith("Matern") or name == space.family]
        candidates = [replace(space, family=name) for name in families]
        few = objective.first(self.schedule.local_race_scored)
        return self.search.race("local race", candidates, few, RIDGE_AND_SCALE).space

    def _objective(self, task: TuningTask, kernel: Kernel, scored: np.ndarray) -> LocalHoldOut:
        allowed = np.zeros(len(task.Y), bool)
        allowed[self.part.inner] = True
        allowed[scored] = False
        inner = np.flatnonzero(allowed)
        operator = task.engine.operator(kernel, task.X[scored], task.X[inner])
        neighbours = inner[nearest_columns(operator, self.schedule.neighbours)]
        return LocalHoldOut(task, scored, neighbours, len(inner))

    def _scored(self, number: int) -> np.ndarray:
        """Fresh rows for each round, so that the metric cannot settle on one sample."""
        pool = self.part.validation
        count = self.schedule.local_scored
        if self.search.plan.exchangeable:
            pool = self.part.inner
            count = min(count, int(self.schedule.local_scored_share * len(pool)) + 1)
        return np.roll(pool, -number * count)[:count]
