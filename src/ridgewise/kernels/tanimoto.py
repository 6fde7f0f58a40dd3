"""The Tanimoto kernel of fingerprints."""

from dataclasses import dataclass
from typing import Any

from ridgewise.kernels.base import Elementary
from ridgewise.kernels.pairings import DOT, Pairing


def tanimoto_distance(shared: Any, total: Any) -> Any:
    """One less the similarity, from `x . z` and `x . x + z . z`. Between two zero points it is zero."""
    union = total - shared
    return (union - shared) / (union + (union == 0))


class _TanimotoPairing(Pairing):
    """A ratio of sums over features, and not one sum."""

    @staticmethod
    def _sums(A: Any, B: Any) -> tuple[Any, Any]:
        return A @ B.mT, (A * A).sum(axis=-1)[..., :, None] + (B * B).sum(axis=-1)[..., None, :]

    def statistic(self, A: Any, B: Any, scale: Any = None) -> Any:
        return tanimoto_distance(*self._sums(A, B))

    def pull(self, weights: Any, A: Any, B: Any, scale: Any = None) -> Any:
        shared, total = self._sums(A, B)
        union = total - shared
        scaled = weights / (union + (union == 0)) ** 2
        return 2 * (scaled * shared).sum(axis=-1)[..., None] * A - (scaled * total) @ B


@dataclass(frozen=True, kw_only=True, eq=False)
class Tanimoto(Elementary):
    """`x . z / (x . x + z . z - x . z)`, for dense or sparse points: bits, counts or any real numbers.

    On bits it is the size of the intersection over that of the union. Two zero points have the value 1.
    """

    pairing = _TanimotoPairing(DOT.term, DOT.slope)

    def profile(self, statistic: Any) -> tuple[Any, Any]:
        return 1 - statistic, -1.0
