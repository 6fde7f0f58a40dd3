"""Tuning the local model itself, at the full density of the rows."""

from dataclasses import replace

import numpy as np

from ridgewise.engines.operator import spans
from ridgewise.kernels import Kernel, Warped
from ridgewise.solvers.local import nearest_columns
from ridgewise.tuning.descent import Curvature
from ridgewise.tuning.objectives import LocalHoldOut, Task
from ridgewise.tuning.refiner import Budget, log
from ridgewise.tuning.search import Search
from ridgewise.tuning.spaces import FAMILIES, Space, Tabular

NEIGHBOURS = 50
# Neighbours are held fixed within a round, and found again in the new metric for the next.
_ROUNDS, _EVALUATIONS, _SCORED = 3, 8, 3000
_RACE_SCORED = 700


class LocalSearch:
    def __init__(self, search: Search) -> None:
        self.search, self.part = search, search.plan.parts[0]

    def _objective(self, task: Task, kernel: Kernel, scored: np.ndarray) -> LocalHoldOut:
        allowed = np.zeros(len(task.Y), bool)
        allowed[self.part.inner] = True
        allowed[scored] = False
        inner = np.flatnonzero(allowed)
        operator = task.engine.operator(kernel, task.X[scored], task.X[inner])
        return LocalHoldOut(task, scored, inner[nearest_columns(operator, NEIGHBOURS)], len(inner))

    def _scored(self, number: int) -> np.ndarray:
        """Fresh rows for each round, so that the metric cannot settle on one sample."""
        pool = self.part.inner if self.search.plan.exchangeable else self.part.validation
        count = min(_SCORED, len(pool) // 4 + 1) if self.search.plan.exchangeable else _SCORED
        return np.roll(pool, -number * count)[:count]

    def run(self, space: Space) -> tuple[Kernel, float]:
        task, refine, warp = self.search.task, self.search.refine, None
        space = space.with_floor(1e-10)
        if isinstance(space, Tabular) and isinstance(warp := space.kernel, Warped):
            # Warping every neighbour in every evaluation would cost more than all the rest.
            warped = task.engine.map(lambda rows: warp.transform(task.X[rows]), spans(len(task.X), 4096))
            task, space = replace(task, X=np.vstack(list(warped))), space.without("ranks", "bends")
        curvature = Curvature()
        for number in range(_ROUNDS):
            if refine.out_of_time:
                break
            log.info("Tuning the local model, round %d of %d", number + 1, _ROUNDS)
            objective = self._objective(task, space.kernel, self._scored(number))
            if number == 0 and isinstance(space, Tabular):
                # The L1 family scales its length scales differently, so it races only if it won before.
                families = [name for name in FAMILIES if name.startswith("Matern") or name == space.family]
                starts: list[Space] = [replace(space, family=name) for name in families]
                few = objective.first(_RACE_SCORED)
                space = self.search.race("local race", starts, few, ("ridge", "scale")).space
            space = refine("local", space, objective, Budget(_EVALUATIONS), curvature=curvature).space
        return warp.with_params(kernel=space.kernel) if isinstance(
            warp, Warped
        ) else space.kernel, space.alpha
