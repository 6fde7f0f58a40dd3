"""The kernel's metric: one length scale, then one per column, then a mix of the columns."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from ridgewise.kernels import Kernel, Laplacian
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.schedule import Schedule
from ridgewise.tuning.spaces import SCALE_PRIOR, Blocks, FeatureMap, Prior, Tabular

# A column's outliers do not make typical pairs any further apart, so its variance counts up to this.
_LARGEST_VARIANCE = 1.5
# Keeps the length scale of a constant table above zero.
_LEAST_SQUARED_DISTANCE = 0.01
# Zero would be a stationary point of a low-rank mix, so that starts as noise of this size.
_LOW_RANK_START = 0.03


@dataclass(frozen=True)
class Metric(FeatureMap):
    """Column j's inverse length scale is `unit * exp(scale + axes[j])`.

    `axes` and `mix` are optional. `mix` is square for a full metric, or tall for a low-rank one.
    """

    order: ClassVar[int] = 0

    features: int
    # The inverse length scale at which typical pairs of rows are one length scale apart.
    unit: float

    @classmethod
    def of(cls, sample: np.ndarray) -> Self:
        """The metric scaled to these rows."""
        squared_distance = 2 * np.minimum(sample.var(axis=0), _LARGEST_VARIANCE).sum()
        return cls(sample.shape[1], 1 / np.sqrt(squared_distance + _LEAST_SQUARED_DISTANCE))

    @property
    def priors(self) -> dict[str, Prior]:
        return {
            "scale": SCALE_PRIOR,
            "axes": Prior(1.5, 1.0).per_column(self.features),
            "mix": Prior(0.3, 0.5),
        }

    def _inverse_scales(self, kernel: Kernel, blocks: Blocks) -> np.ndarray:
        # An L1 distance grows with the number of features, a Euclidean one with its root.
        unit = self.unit / np.sqrt(self.features) if isinstance(kernel, Laplacian) else self.unit
        return unit * np.exp(blocks["scale"] + blocks.get("axes", np.zeros(self.features)))

    def _parameters(self, inverse_scales: np.ndarray, mix: np.ndarray | None) -> Parameters:
        if mix is None:
            return {"length_scale": 1 / inverse_scales, "matrix": None}
        if mix.shape[1] == self.features:
            return {"length_scale": None, "matrix": inverse_scales[:, None] * (np.eye(self.features) + mix)}
        return {"length_scale": 1 / inverse_scales, "matrix": inverse_scales[:, None] * mix}

    def apply(self, kernel: Kernel, blocks: Blocks) -> Kernel:
        return kernel.with_params(**self._parameters(self._inverse_scales(kernel, blocks), blocks.get("mix")))

    def pullback(self, kernel: Kernel, blocks: Blocks, gradient: Parameters) -> tuple[Blocks, Parameters]:
        inverse_scales = self._inverse_scales(kernel, blocks)
        parameters = self._parameters(inverse_scales, blocks.get("mix"))
        in_blocks: Blocks = {"axes": np.zeros(self.features)}
        if parameters["length_scale"] is not None:
            in_blocks["axes"] -= gradient["length_scale"] * parameters["length_scale"]
        if parameters["matrix"] is not None:
            in_blocks["axes"] += np.vecdot(gradient["matrix"], parameters["matrix"])
            in_blocks["mix"] = inverse_scales[:, None] * gradient["matrix"]
        in_blocks["scale"] = np.sum(in_blocks["axes"])
        return in_blocks, {name: slope for name, slope in gradient.items() if name not in parameters}


def add_length_scales(space: Tabular, rows: int, schedule: Schedule) -> Tabular | None:
    """Give each column a length scale of its own."""
    if "axes" in space.blocks:
        return None
    return space.with_blocks(axes=np.zeros(space.features))


def add_mix(space: Tabular, rows: int, schedule: Schedule) -> Tabular | None:
    """Let the metric mix the columns: freely if they are few, and otherwise by a low-rank term."""
    if space.features == 1:
        return None
    if space.features <= max(schedule.narrow_features, schedule.low_rank):
        return space.with_blocks(mix=np.zeros((space.features, space.features)))
    noise = np.random.default_rng(0).normal(size=(space.features, schedule.low_rank))
    return space.with_blocks(mix=_LOW_RANK_START * noise)
