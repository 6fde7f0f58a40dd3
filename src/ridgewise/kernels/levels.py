"""The kernel of a category's levels."""

from dataclasses import dataclass
from typing import Any

from ridgewise.kernels.base import Elementary
from ridgewise.kernels.pairings import ABSOLUTE_DISTANCE


@dataclass(frozen=True, kw_only=True, eq=False)
class SameLevel(Elementary):
    """1 between equal points and 0 otherwise. On a column of codes, each level gets an intercept."""

    pairing = ABSOLUTE_DISTANCE

    def profile(self, statistic: Any) -> tuple[Any, Any]:
        return 0 * statistic.clip(max=1) + (statistic == 0), 0.0
