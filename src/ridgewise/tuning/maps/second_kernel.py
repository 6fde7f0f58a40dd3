"""A second, rough kernel beside the first, for structure at another range."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ridgewise.kernels import Kernel, Laplacian, Sum
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.maps.metric import Metric
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.spaces import Blocks, FeatureMap, Prior, Tabular, part_of

_FAMILY = Laplacian()
# A little stronger than the ridge, it starts as a reading of the noise as fine structure. All in logs.
_START_ABOVE_RIDGE = 2.0
_START_RANGE = (-6.0, -1.0)
# Where rows are few and evaluations cheap, it can start as more of an equal.
_SMALL_TABLE_START = -2.0


@dataclass(frozen=True)
class SecondKernel(FeatureMap):
    """A weighted mean of the kernel and a Laplacian with length scales of its own.

    `second_weight` is the Laplacian's log odds.
    """

    order: ClassVar[int] = 10
    overall: ClassVar[tuple[str, ...]] = ("second_weight", "second_scale")

    metric: Metric

    @property
    def priors(self) -> dict[str, Prior]:
        return {
            "second_weight": Prior(4.0, 3.0),
            "second_scale": Prior(2.0, 1.0),
            "second_axes": Prior(1.5, 1.5).per_column(self.metric.features),
        }

    def apply(self, kernel: Kernel, blocks: Blocks) -> Kernel:
        second = self.metric.apply(_FAMILY, _metric_blocks(blocks))
        return Sum(kernels=(kernel, second), weights=_weights(blocks))

    def pullback(self, kernel: Kernel, blocks: Blocks, gradient: Parameters) -> tuple[Blocks, Parameters]:
        in_metric, _ = self.metric.pullback(_FAMILY, _metric_blocks(blocks), part_of(gradient, "k2"))
        in_blocks = {
            "second_weight": _weights(blocks).prod() * np.diff(gradient["weights"])[0],
            "second_scale": in_metric["scale"],
            "second_axes": in_metric["axes"],
        }
        return in_blocks, part_of(gradient, "k1")


def _metric_blocks(blocks: Blocks) -> Blocks:
    return {"scale": blocks["second_scale"], "axes": blocks["second_axes"]}


def _weights(blocks: Blocks) -> np.ndarray:
    odds = np.exp([0.0, float(blocks["second_weight"])])
    return odds / odds.sum()


def add_second_kernel(space: Tabular, rows: int, schedule: Schedule) -> Tabular | None:
    """Add a weak Laplacian, with length scales halfway between the first kernel's and equal ones."""
    if space.features > schedule.wide_features:
        return None
    weight = _SMALL_TABLE_START
    if rows > schedule.small_rows:
        weight = np.clip(np.log(space.alpha) + _START_ABOVE_RIDGE, *_START_RANGE)
    return space.with_map(
        SecondKernel(Metric.of(space.sample)),
        second_weight=weight,
        second_scale=space.blocks["scale"],
        second_axes=space.blocks.get("axes", np.zeros(space.features)) / 2,
    )
