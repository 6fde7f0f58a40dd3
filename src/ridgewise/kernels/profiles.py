"""The value and the slope of each stationary kernel, as a function of its distance statistic.

These are written with arithmetic, `decay` and `sqrt` alone, so that the same lines run on NumPy
arrays, on tensors and on SIMD registers. Engines clamp the statistic to `FAR` first: every profile
is exactly zero there, and an infinite distance would turn the Matérn polynomials into inf * 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

Profile = Callable[[Any], tuple[Any, Any]]

FAR = 1e7
_ROOT3, _ROOT5 = 3**0.5, 5**0.5


def decay(x: Any, rate: float) -> Any:
    """`exp(-rate * x)`. A compiled version folds the rate into its own constants."""
    return np.exp(x * -rate) if isinstance(x, np.ndarray) else (x * -rate).exp()


def sqrt(x: Any) -> Any:
    return np.sqrt(x) if isinstance(x, np.ndarray) else x.sqrt()


def gaussian(squared: Any) -> tuple[Any, Any]:
    value = decay(squared, 0.5)
    return value, value * -0.5


def matern12(squared: Any) -> tuple[Any, Any]:
    r = sqrt(squared)
    value = decay(r, 1.0)
    # The slope has a pole at r = 0, where it multiplies a zero difference: any finite value is right.
    return value, value * -0.5 / (r + 1e-20)


def matern32(squared: Any) -> tuple[Any, Any]:
    r = sqrt(squared)
    falloff = decay(r, _ROOT3)
    return (r * _ROOT3 + 1.0) * falloff, falloff * -1.5


def matern52(squared: Any) -> tuple[Any, Any]:
    r = sqrt(squared)
    linear, falloff = r * _ROOT5 + 1.0, decay(r, _ROOT5)
    return (linear + squared * (5 / 3)) * falloff, linear * falloff * (-5 / 6)


def exponential(distance: Any) -> tuple[Any, Any]:
    value = decay(distance, 1.0)
    return value, value * -1.0


PROFILES: tuple[Profile, ...] = (gaussian, matern12, matern32, matern52, exponential)
