"""The search space around a user's kernel."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from ridgewise.kernels import Kernel
from ridgewise.kernels.base import Parameters
from ridgewise.tuning.spaces import SCALE_PRIOR, Blocks, Prior, Space

_PARAMETER_PRIOR = Prior(3.0, 1.0)
# The power of the overall scale that multiplies each kind of parameter.
_SCALE_POWERS = {"length_scale": -1, "matrix": 1}
# These take any sign, so they move by adding, in units of this share of their typical size.
_SIGNED = ("matrix", "values")
_SIGNED_STEP = 0.3
# The loss swings quickly with a period, so its log takes small steps.
_PERIOD_STEP = 0.05


class _Parameter(NamedTuple):
    value: Any
    # Of the value, in its block.
    derivative: Any
    scale_power: int


@dataclass(frozen=True, kw_only=True)
class Given(Space):
    """A user's kernel, whose form stays. Each block is one of its parameters, and "scale" all lengths."""

    start: Kernel

    @classmethod
    def around(cls, start: Kernel, names: list[str]) -> Self:
        """The space whose kernel is `start`, and in which the parameters `names` can move."""
        blocks = {name: np.zeros(np.shape(start.get_params()[name])) for name in names}
        return cls(start=start, blocks=blocks).with_blocks(ridge=0, scale=0)

    def _parameter(self, name: str, start: Any) -> _Parameter:
        kind = name.rpartition("__")[2]
        power = _SCALE_POWERS.get(kind, 0)
        scaled = start * np.exp(power * self.blocks["scale"])
        if kind in _SIGNED:
            step = _SIGNED_STEP * np.sqrt(np.mean(scaled**2))
            return _Parameter(scaled + step * self.blocks[name], step, power)
        step = _PERIOD_STEP if kind == "period" else 1.0
        value = scaled * np.exp(step * self.blocks[name])
        return _Parameter(value, step * value, power)

    def _parameters(self) -> dict[str, _Parameter]:
        start = self.start.get_params()
        return {name: self._parameter(name, start[name]) for name in self.blocks if name in start}

    @property
    def kernel(self) -> Kernel:
        return self.start.with_params(**{name: each.value for name, each in self._parameters().items()})

    @property
    def priors(self) -> dict[str, Prior]:
        return dict.fromkeys(self.blocks, _PARAMETER_PRIOR) | super().priors | {"scale": SCALE_PRIOR}

    def pullback(self, gradient: Parameters) -> Blocks:
        in_blocks = super().pullback(gradient) | {"scale": 0.0}
        for name, parameter in self._parameters().items():
            in_blocks[name] = gradient[name] * parameter.derivative
            in_blocks["scale"] += parameter.scale_power * np.sum(gradient[name] * parameter.value)
        return in_blocks
