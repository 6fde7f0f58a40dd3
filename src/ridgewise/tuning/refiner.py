"""Runs descents over a space, adds its prior to the objective, and keeps the history and the clock."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ridgewise.tuning.descent import Curvature, Point, descend
from ridgewise.tuning.hypergradients import ALPHA
from ridgewise.tuning.objectives import Evaluation, Objective
from ridgewise.tuning.spaces import Space

log = logging.getLogger("ridgewise")
SomeSpace = TypeVar("SomeSpace", bound=Space)

# A long length scale with a tiny ridge often fits no better than a shorter one, and iterates far slower.
# So on large tables a ridge below this much per row pays a toll, in a loss that is the log of the error.
_EASY_RIDGE, _RIDGE_TOLL = 1e-7, 1e-3
# A descent with a loss to beat is given up if it has not done so in this many evaluations.
_TRIAL = 5


@dataclass(frozen=True)
class Budget:
    """A descent stops after `patience` steps in a row that promise less than `tolerance`."""

    evaluations: int
    tolerance: float = 4e-4
    patience: int = 2
    to_beat: float = np.inf
    # How far to step on past the last evaluation, unchecked, where one more would cost too much.
    blind_step: float = 0.0


@dataclass(frozen=True)
class Refined(Generic[SomeSpace]):
    """`loss` includes the prior. `evaluation` is None where not even the start could be evaluated."""

    space: SomeSpace
    loss: float
    evaluation: Evaluation | None
    records: list[dict[str, Any]]

    def discard(self) -> None:
        for record in self.records:
            record["kept"] = False


class Refiner:
    def __init__(self, rows: int, deadline: float) -> None:
        self.easy_ridge, self.deadline = _EASY_RIDGE * rows * (rows > 5000), deadline
        self.history: list[dict[str, Any]] = []

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def __call__(
        self,
        stage: str,
        start: SomeSpace,
        objective: Objective,
        budget: Budget,
        only: Sequence[str] | None = None,
        curvature: Curvature | None = None,
    ) -> Refined[SomeSpace]:
        """Descend in the blocks `only`, or in all. Past the deadline it evaluates only the start."""
        names = [name for name in start.blocks if only is None or name in only]
        sizes = [start.blocks[name].size for name in names]
        std, step = np.repeat([start.prior(name) for name in names], sizes, axis=0).T
        strength, records = 1 / (std**2 * objective.scored_rows), []
        # The fixed blocks' prior counts too, so that losses compare between descents.
        fixed = sum(
            np.sum((start.blocks[name] / start.prior(name).std) ** 2)
            for name in start.blocks
            if name not in names
        )

        def flat(blocks: dict[str, Any]) -> np.ndarray:
            return np.concatenate([np.ravel(blocks[name]) for name in names])

        def space_at(position: np.ndarray) -> SomeSpace:
            pieces = zip(names, np.split(position * step, np.cumsum(sizes)[:-1]), strict=True)
            return start.with_blocks(
                **{name: each.reshape(start.blocks[name].shape) for name, each in pieces}
            )

        def evaluate(position: np.ndarray) -> Point[Evaluation | None]:
            space, values = space_at(position), position * step
            try:
                result = objective(space.kernel, space.alpha)
            except np.linalg.LinAlgError:
                return Point(position, np.inf, position, None)
            record = {"stage": stage, "rows": objective.inner_rows, "loss": float(np.exp(result.loss))}
            records.append(record | {"alpha": space.alpha, "kept": True})
            shortfall = np.log(max(self.easy_ridge / space.alpha, 1)) * objective.iterates_later
            in_alpha = np.sum(result.gradient[ALPHA]) - 2 * _RIDGE_TOLL * shortfall / space.alpha
            gradient = flat(space.pullback(result.gradient | {ALPHA: in_alpha})) + strength * values
            loss = (
                result.loss
                + (strength @ values**2 + fixed / objective.scored_rows) / 2
                + _RIDGE_TOLL * shortfall**2
            )
            usable = np.isfinite(loss) and np.isfinite(gradient).all()
            return Point(position, loss if usable else np.inf, gradient * step, result)

        def give_up(used: int, loss: float) -> bool:
            return self.out_of_time or (used >= _TRIAL and loss > budget.to_beat)

        limits = budget.evaluations, budget.tolerance, budget.patience
        curvature = curvature or Curvature()
        best = descend(evaluate, flat(start.blocks) / step, curvature, *limits, give_up)
        onward = np.zeros(len(step))
        if budget.blind_step and np.isfinite(best.loss):
            onward = curvature.direction(best.gradient)
            onward *= min(1.0, budget.blind_step / (np.abs(onward).max() + 1e-300))
        space, evaluation = space_at(best.position + onward), best.detail
        self.history += records
        log.debug("%s: %d evaluations on %d rows", stage, len(records), objective.inner_rows)
        return Refined(space, best.loss, evaluation, records)
