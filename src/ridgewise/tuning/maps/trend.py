"""A trend beside the kernel, which carries on where the data end."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from ridgewise.kernels import Kernel, Sum
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.spaces import Blocks, FeatureMap, Prior, part_of


@dataclass(frozen=True)
class Trend(FeatureMap):
    """A weighted mean of the kernel and a `fixed` one, whose log odds are the block `trend`."""

    order: ClassVar[int] = 30

    fixed: Kernel

    @property
    def priors(self) -> dict[str, Prior]:
        return {"trend": Prior(3.0, 2.0)}

    def apply(self, kernel: Kernel, blocks: Blocks) -> Kernel:
        return Sum(kernels=(kernel, self.fixed), weights=_weights(blocks))

    def pullback(self, kernel: Kernel, blocks: Blocks, gradient: Parameters) -> tuple[Blocks, Parameters]:
        in_trend = _weights(blocks).prod() * np.diff(gradient["weights"])[0]
        return {"trend": in_trend}, part_of(gradient, "k1")


def _weights(blocks: Blocks) -> np.ndarray:
    return expit(np.array([-1, 1]) * blocks["trend"])
