"""Runs descents over a space, adds its prior to the objective, and keeps the history and the clock."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ridgewise.tuning.descent import Curvature, Point, descend, shortened
from ridgewise.tuning.hypergradients import ALPHA
from ridgewise.tuning.objectives import ObjectiveValue, TuningObjective
from ridgewise.tuning.schedule import Budget, Schedule
from ridgewise.tuning.spaces import Blocks, Space

log = logging.getLogger("ridgewise")
SomeSpace = TypeVar("SomeSpace", bound=Space)


@dataclass(frozen=True)
class Refined(Generic[SomeSpace]):
    """`loss` includes the prior. `evaluation` is None where not even the start could be evaluated."""

    space: SomeSpace
    loss: float
    evaluation: ObjectiveValue | None
    records: list[dict[str, Any]]

    def discard(self) -> None:
        """Mark this descent in the history as one that did not lead to the model."""
        for record in self.records:
            record["kept"] = False


class _Coordinates(Generic[SomeSpace]):
    """The moving blocks of a space as one vector, in units of their typical steps."""

    def __init__(self, start: SomeSpace, only: Sequence[str] | None, scored_rows: int) -> None:
        self.start = start
        self.names = [name for name in start.blocks if only is None or name in only]
        self.sizes = [start.blocks[name].size for name in self.names]
        priors = start.priors
        std, self.step = np.repeat([priors[name] for name in self.names], self.sizes, axis=0).T
        # The loss is a mean over the scored rows, so the prior is shared out among them.
        self.precision = 1 / (std**2 * scored_rows)
        # The fixed blocks' prior counts too, so that losses compare between descents.
        fixed = [block / priors[name].std for name, block in start.blocks.items() if name not in self.names]
        self.fixed_squares = sum(np.sum(block**2) for block in fixed) / scored_rows

    def flat(self, blocks: Blocks) -> np.ndarray:
        return np.concatenate([np.ravel(blocks[name]) for name in self.names])

    def space_at(self, position: np.ndarray) -> SomeSpace:
        pieces = zip(self.names, np.split(position * self.step, np.cumsum(self.sizes)[:-1]), strict=True)
        blocks = {name: piece.reshape(self.start.blocks[name].shape) for name, piece in pieces}
        return self.start.with_blocks(**blocks)

    def prior_at(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log prior per scored row, and its gradient in the flattened blocks."""
        values = position * self.step
        return (self.precision @ values**2 + self.fixed_squares) / 2, self.precision * values


class Refiner:
    """Descends for a table of `rows` rows, until `deadline` on the clock of `time.monotonic`.

    `history` gets one record per evaluation.
    """

    def __init__(self, rows: int, deadline: float, schedule: Schedule) -> None:
        self.deadline = deadline
        self.schedule = schedule
        self.history: list[dict[str, Any]] = []
        self._easy_ridge = schedule.easy_ridge_per_row * rows if rows > schedule.penalised_rows else 0.0

    @property
    def out_of_time(self) -> bool:
        """Whether the deadline has passed."""
        return time.monotonic() > self.deadline

    def _ridge_penalty(self, objective: TuningObjective, alpha: float) -> tuple[float, float]:
        """The penalty on a ridge that would slow the final solve, and its derivative in the ridge."""
        if not objective.iterates_later or alpha >= self._easy_ridge:
            return 0.0, 0.0
        shortfall = np.log(self._easy_ridge / alpha)
        weight = self.schedule.ridge_penalty
        return weight * shortfall**2, -2 * weight * shortfall / alpha

    def refine(
        self,
        stage: str,
        start: SomeSpace,
        objective: TuningObjective,
        budget: Budget,
        *,
        only: Sequence[str] | None = None,
        curvature: Curvature | None = None,
        to_beat: float = np.inf,
        extrapolation: float = 0.0,
    ) -> Refined[SomeSpace]:
        """Descend in the blocks `only`, or in all. Past the deadline it evaluates only the start.

        It adds what it learns to `curvature`, and gives up if it does not soon get below `to_beat`.
        Where one more evaluation would cost too much, it ends with an unchecked step of at most
        `extrapolation`.
        """
        coordinates = _Coordinates(start, only, objective.scored_rows)
        curvature = curvature or Curvature()
        records: list[dict[str, Any]] = []

        def evaluate(position: np.ndarray) -> Point[ObjectiveValue | None]:
            space = coordinates.space_at(position)
            try:
                result = objective(space.kernel, space.alpha)
            except np.linalg.LinAlgError:
                return Point(position, np.inf, position, None)
            records.append(
                {
                    "stage": stage,
                    "rows": objective.inner_rows,
                    "loss": float(np.exp(result.loss)),
                    "alpha": space.alpha,
                    "kept": True,
                }
            )
            prior, prior_gradient = coordinates.prior_at(position)
            penalty, penalty_slope = self._ridge_penalty(objective, space.alpha)
            in_alpha = np.sum(result.gradient[ALPHA]) + penalty_slope
            gradient = coordinates.flat(space.pullback(result.gradient | {ALPHA: in_alpha})) + prior_gradient
            loss = result.loss + prior + penalty
            usable = np.isfinite(loss) and np.isfinite(gradient).all()
            return Point(position, loss if usable else np.inf, gradient * coordinates.step, result)

        def give_up(used: int, loss: float) -> bool:
            return self.out_of_time or (used >= self.schedule.grace_evaluations and loss > to_beat)

        origin = coordinates.flat(start.blocks) / coordinates.step
        best = descend(evaluate, origin, curvature, budget, give_up)
        end = best.position
        if extrapolation and np.isfinite(best.loss):
            end = end + shortened(curvature.direction(best.gradient), extrapolation)
        self.history += records
        log.debug("%s: %d evaluations on %d rows", stage, len(records), objective.inner_rows)
        return Refined(coordinates.space_at(end), best.loss, best.detail, records)
