"""The value and the slope of each stationary kernel, as a function of its distance statistic.

These are written with arithmetic, `exp` and `sqrt` alone, so that the same lines run on NumPy
arrays, on tensors and on SIMD registers. Engines clamp the statistic to `FAR` first: every profile
is exactly zero there, and an infinite distance would turn the Matérn polynomials into inf * 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Profile = Callable[[Any], tuple[Any, Any]]

FAR = 1e7


def exp(x: Any) -> Any:
    return np.exp(x) if isinstance(x, np.ndarray) else x.exp()


def sqrt(x: Any) -> Any:
    return np.sqrt(x) if isinstance(x, np.ndarray) else x.sqrt()


def gaussian(squared: Any) -> tuple[Any, Any]:
    value = exp(squared * -0.5)
    return value, value * -0.5


def matern12(squared: Any) -> tuple[Any, Any]:
    r = sqrt(squared)
    value = exp(r * -1.0)
    # The slope has a pole at r = 0, where it multiplies a zero difference: any finite value is right.
    return value, value * -0.5 / (r + 1e-20)


def matern32(squared: Any) -> tuple[Any, Any]:
    s = sqrt(squared * 3.0)
    decay = exp(s * -1.0)
    return (s + 1.0) * decay, decay * -1.5


def matern52(squared: Any) -> tuple[Any, Any]:
    s = sqrt(squared * 5.0)
    decay = exp(s * -1.0)
    return (s + 1.0 + squared * (5 / 3)) * decay, (s + 1.0) * decay * (-5 / 6)


def exponential(distance: Any) -> tuple[Any, Any]:
    value = exp(distance * -1.0)
    return value, value * -1.0


PROFILES: tuple[Profile, ...] = (gaussian, matern12, matern32, matern52, exponential)
