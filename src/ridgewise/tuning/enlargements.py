"""Where the search starts, and the ways in which its model can grow."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ridgewise.engines import Weights
from ridgewise.kernels import Kernel
from ridgewise.tuning.objectives import Task
from ridgewise.tuning.spaces import FAMILIES, Given, Space, Tabular
from ridgewise.tuning.warps import PIECES, Knots

# Past the first width the metric is diagonal plus low rank; past the second, columns are not warped.
_NARROW, _WIDE = 40, 300
_LOW_RANK = 8


def starts(task: Task, rows: np.ndarray, kernel: Kernel | None, can_check: bool) -> list[Space]:
    """One start per family, scaled to the data; or the user's kernel."""
    sample = task.X[rows]
    if kernel is not None:
        one = np.ones((1, 1))
        names = task.engine.operator(kernel, sample[:1]).contract(Weights(one, one)).parameters
        return [Given.around(kernel, list(names))]
    # A column's outliers do not make typical pairs any further apart.
    unit = 1 / np.sqrt(2 * np.minimum(sample.var(axis=0), 1.5).sum() + 0.01)
    start = Tabular(family="", blocks={}, knots=Knots.of(sample), unit=unit).with_blocks(ridge=0, scale=0)
    if sample.shape[1] <= _NARROW and can_check:
        start = start.with_blocks(axes=np.zeros(sample.shape[1]))
    return [replace(start, family=family) for family in FAMILIES]


@dataclass(frozen=True)
class Enlargement:
    """`apply(space, rows scored)` gives None where it does not apply.

    It must cut the check rows' error by `margin` to stay.
    """

    name: str
    apply: Callable[[Tabular, int], Tabular | None]
    # Evaluations between looks at the check rows.
    legs: tuple[int, ...]
    margin: float = 0.002
    # What it must gain on the rows that tune it, to be worth more evaluations and a check.
    promise: float = 0.003
    # The blocks to tune, if not all.
    only: tuple[str, ...] | None = None


def _length_scales(space: Tabular, rows: int) -> Tabular | None:
    return None if "axes" in space.blocks else space.with_blocks(axes=np.zeros(space.features))


def _rank_warps(space: Tabular, rows: int) -> Tabular | None:
    if space.features > _WIDE or not space.knots.flexible.any():
        return None
    return space.with_blocks(ranks=np.zeros(space.features))


def _metric(space: Tabular, rows: int) -> Tabular | None:
    if space.features > _NARROW:  # zero would be a stationary point of a low-rank term
        return space.with_blocks(mix=0.03 * np.random.default_rng(0).normal(size=(space.features, _LOW_RANK)))
    return space.with_blocks(mix=np.zeros((space.features,) * 2)) if space.features > 1 else None


def _other_family(space: Tabular, rows: int, steps: int) -> Tabular | None:
    """A better metric can change which smoothness suits. Rougher kernels want longer length scales."""
    euclidean = [name for name in FAMILIES if name != "Laplacian"]
    position = euclidean.index(space.family) + steps if space.family in euclidean else -1
    if not 0 <= position < len(euclidean):
        return None
    scale, ridge = space.blocks["scale"] - 0.5 * steps, space.blocks["ridge"] - steps
    return replace(space, family=euclidean[position]).with_blocks(scale=scale, ridge=ridge)


def _free_warps(space: Tabular, rows: int) -> Tabular | None:
    if space.features > _WIDE or not 0 < space.knots.flexible.sum() <= _NARROW:
        return None
    ranks = space.blocks.get("ranks", np.zeros(space.features))
    return space.with_blocks(ranks=ranks, bends=np.zeros((space.features, PIECES)))


def _second_kernel(space: Tabular, rows: int) -> Tabular | None:
    if space.features > _WIDE:
        return None
    axes = space.blocks.get("axes", np.zeros(space.features))
    # A little stronger than the ridge, it starts as a reading of the noise as fine structure. Where
    # rows are few and evaluations cheap, it can start as more of an equal.
    weight = np.clip(np.log(space.alpha) + 2, -6, -1) if rows > 1200 else -2.0
    return space.with_blocks(second_weight=weight, second_scale=space.blocks["scale"], second_axes=axes / 2)


# It doubles the cost of every solve and prediction, so it must gain more than the others.
SECOND_KERNEL = Enlargement("a second kernel", _second_kernel, (16,), margin=0.01, promise=0.01)
ENLARGEMENTS = (
    Enlargement("length scales", _length_scales, (8, 14)),
    Enlargement("rank warps", _rank_warps, (8,)),
    Enlargement("a full metric", _metric, (12, 18, 16)),
    # Rougher kernels gain from more rows, so one that is a little behind here may lead in the check.
    Enlargement(
        "a rougher family", partial(_other_family, steps=1), (6,), promise=-0.08, only=("ridge", "scale")
    ),
    Enlargement("a smoother family", partial(_other_family, steps=-1), (6,), only=("ridge", "scale")),
    Enlargement("free warps", _free_warps, (7, 9), margin=0.007),
    SECOND_KERNEL,
)
