"""Runs descents over a space, adds its prior to the objective, and keeps the history and the clock."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from ridgewise.tuning.descent import Curvature, Point, descend
from ridgewise.tuning.objectives import Evaluation, Objective
from ridgewise.tuning.spaces import Space, knob

log = logging.getLogger("ridgewise")
SomeSpace = TypeVar("SomeSpace", bound=Space)

# A long length scale with a tiny ridge often fits no better than a shorter one, and solves far slower.
# So a ridge below this much per row costs a little, in a loss that is the log of the error.
_EASY_RIDGE, _RIDGE_TOLL = 1e-7, knob("TOLL", 4e-4)


@dataclass(frozen=True)
class Refined(Generic[SomeSpace]):
    """`evaluation` is None where not even the start could be evaluated."""

    space: SomeSpace
    loss: float
    evaluation: Evaluation | None
    records: list[dict[str, Any]]


class Refiner:
    def __init__(self, rows: int, deadline: float) -> None:
        self.easy_ridge, self.deadline = _EASY_RIDGE * rows * (rows > 4000), deadline
        self.history: list[dict[str, Any]] = []

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() > self.deadline

    def __call__(
        self,
        stage: str,
        start: SomeSpace,
        objective: Objective,
        evaluations: int,
        only: Sequence[str] | None = None,
        curvature: Curvature | None = None,
        tolerance: float = knob("TOL", 3e-4),
        patience: int = 3,
    ) -> Refined[SomeSpace]:
        """Descend in the blocks `only`, or in all. Past the deadline it evaluates only the start."""
        names = [name for name in start.blocks if only is None or name in only]
        sizes = [start.blocks[name].size for name in names]
        std, step = np.repeat([start.prior(name) for name in names], sizes, axis=0).T
        first_record = len(self.history)

        def flat(blocks: dict[str, Any]) -> np.ndarray:
            return np.concatenate([np.ravel(blocks[name]) for name in names])

        def evaluate(position: np.ndarray) -> Point[tuple[SomeSpace, Evaluation | None]]:
            values = position * step
            pieces = zip(names, np.split(values, np.cumsum(sizes)[:-1]), strict=True)
            space = start.with_blocks(
                **{name: piece.reshape(start.blocks[name].shape) for name, piece in pieces}
            )
            try:
                result = objective(space.kernel, space.alpha)
            except np.linalg.LinAlgError:
                return Point(position, np.inf, position, (space, None))
            record = {"stage": stage, "rows": objective.inner_rows, "loss": float(result.loss)}
            self.history.append(record | {"alpha": space.alpha, "kept": True})
            shortfall = np.log(max(self.easy_ridge / space.alpha, 1))
            in_alpha = np.sum(result.gradient["alpha"]) - 2 * _RIDGE_TOLL * shortfall / space.alpha
            strength = 1 / (std**2 * objective.scored_rows)
            gradient = flat(space.pullback(result.gradient | {"alpha": in_alpha})) + strength * values
            loss = result.loss + strength @ values**2 / 2 + _RIDGE_TOLL * shortfall**2
            usable = np.isfinite(loss) and np.isfinite(gradient).all()
            return Point(position, loss if usable else np.inf, gradient * step, (space, result))

        began = time.time()
        for best in descend(
            evaluate, flat(start.blocks) / step, evaluations, curvature or Curvature(), tolerance, patience
        ):  # noqa: B007
            if self.out_of_time:
                break
        space, evaluation = best.detail
        log.debug(
            "%s rows %d ev %d %.2fs loss %.4f a=%.1e sc=%.1f w2=%.1f",
            stage,
            objective.inner_rows,
            len(self.history) - first_record,
            time.time() - began,
            np.exp(evaluation.loss if evaluation else 9),
            space.alpha,
            space.blocks["scale"],
            space.blocks.get("second_weight", np.nan),
        )
        return Refined(space, best.loss, evaluation, self.history[first_record:])

    @staticmethod
    def discard(refined: Refined[Any]) -> None:
        for record in refined.records:
            record["kept"] = False
