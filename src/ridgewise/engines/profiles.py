"""Applying a kernel's profile to a tile of statistics, in place."""

import numpy as np

from ridgewise.engines.tiles import spans
from ridgewise.kernels.base import Elementary
from ridgewise.kernels.profiles import PROFILES, matern12
from ridgewise.kernels.stationary import StationaryKernel

# What a profile costs, in multiply-adds.
PROFILE_COST = 20
# A formula's temporaries of this size stay in cache, and the allocator reuses them without new pages.
_PIECE = 2**14


def profile_values(kernel: Elementary, statistic: np.ndarray, compiled: bool) -> np.ndarray:
    if compiled and isinstance(kernel, StationaryKernel):
        from ridgewise.engines.compiled import sweeps

        sweeps.apply_profile(PROFILES.index(kernel.formula), statistic.reshape(-1, statistic.shape[-1]))
        return statistic
    for rows in spans(len(statistic), _PIECE * len(statistic) // max(statistic.size, 1) + 1):
        statistic[rows] = kernel.profile(statistic[rows])[0]
    return statistic


def weigh_slopes(kernel: StationaryKernel, statistic: np.ndarray, W: np.ndarray, compiled: bool) -> float:
    """Replace the statistics by `W * slope`, and return `sum(W * K)`."""
    # Points that all but coincide pull with nothing. Multiplied out, a slope's pole would not cancel there.
    equal = statistic <= np.finfo(statistic.dtype).eps if kernel.formula is matern12 else None
    if compiled:
        from ridgewise.engines.compiled import sweeps

        total = sweeps.weigh_slopes(PROFILES.index(kernel.formula), statistic, W)
    else:
        value, slope = kernel.profile(statistic)
        total = float(np.vdot(W, value))
        np.multiply(W, slope, out=statistic)
    if equal is not None:
        statistic[equal] = 0
    return total
