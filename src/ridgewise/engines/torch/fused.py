"""Triton kernels that take a stationary kernel from coordinates to result without leaving registers.

Distances are sums of differences, never inner products, so no matrix unit rounds them. The kernels
read points feature by feature, padded to whole blocks, which spares their inner loops any mask.
"""

import threading
from dataclasses import dataclass
from functools import cache
from math import prod
from types import FunctionType
from typing import Any, TypeAlias

import torch
import triton
import triton.language as tl

from ridgewise.engines.tiles import spans
from ridgewise.kernels import profiles
from ridgewise.kernels.pairings import ABSOLUTE_DISTANCE
from ridgewise.kernels.stationary import StationaryKernel

Pointer: TypeAlias = tl.tensor
Number: TypeAlias = tl.tensor

_FAR = tl.constexpr(profiles.FAR)
# A product's program takes a square of this side, which also bounds the rounding of its running sums.
_SIDE = 1024
# Rows and columns of a tile's program. Its 128 threads spread along the longer side, and each reuses
# what it loads across the shorter one.
_TILE_BLOCK = 8, 512
# The first launch of a variant compiles it, which two threads should not do at once.
_launching = threading.Lock()


@triton.jit
def _decay(x: tl.tensor, rate: tl.constexpr) -> tl.tensor:
    return tl.exp(x * -rate)


@cache
def _compiled(profile: Any) -> Any:
    """The profile's own lines, with Triton's versions of the names that they use."""
    constants = {name: tl.constexpr(value) for name, value in vars(profiles).items() if type(value) is float}
    names = constants | {"__name__": profile.__module__, "Any": tl.tensor, "decay": _decay, "sqrt": tl.sqrt}
    return triton.jit(FunctionType(profile.__code__, names))


@triton.jit
def _statistic(
    A: Pointer, a_step: Number, B: Pointer, b_step: Number, scale: Pointer, features: Number, L1: tl.constexpr
) -> tl.tensor:
    """A and B are a column and a row of pointers to the first feature of each point."""
    total = tl.zeros((A.shape[0], B.shape[1]), A.dtype.element_ty)
    for feature in range(features):
        difference = tl.load(A + feature * a_step) - tl.load(B + feature * b_step)
        if scale is not None:
            difference *= tl.load(scale + feature)
        total += tl.abs(difference) if L1 else difference * difference
    return tl.minimum(total, _FAR)


@triton.jit(do_not_specialize=["features"])
def _product(
    A: Pointer, a_step: Number, B: Pointer, b_step: Number, scale: Pointer, features: Number,
    vector: Pointer, out: Pointer, MIRROR: tl.constexpr,
    PROFILE: tl.constexpr, L1: tl.constexpr, SIDE: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """`out[run] = K[:, run's columns] @ vector[run's columns]`.

    With `MIRROR` a square below the diagonal also fills in for its image, so each sum has one writer.
    """
    stripe, run = tl.program_id(0) % (a_step // SIDE), tl.program_id(0) // (a_step // SIDE)
    if MIRROR and run > stripe:
        return
    i = stripe * SIDE + tl.arange(0, SIDE)
    sums = tl.zeros((SIDE,), A.dtype.element_ty)
    for start in range(0, SIDE, WIDTH):
        j = run * SIDE + start + tl.arange(0, WIDTH)
        value, _ = PROFILE(_statistic(A + i[:, None], a_step, B + j[None, :], b_step, scale, features, L1))
        sums += tl.sum(value * tl.load(vector + j[None, :]), 1)
        if MIRROR:
            mirrored = tl.sum(value * tl.load(vector + i[:, None]), 0)
            tl.store(out + stripe * a_step + j, mirrored, run < stripe)
    tl.store(out + run * a_step + i, sums)


# Triton would compile anew for each size that is 1 or a multiple of 16.
@triton.jit(do_not_specialize=["features", "rows", "columns"], do_not_specialize_on_alignment=["tile"])
def _tile(
    A: Pointer, a_step: Number, B: Pointer, b_step: Number, scale: Pointer, features: Number,
    tile: Pointer, rows: Number, columns: Number, sums: Pointer,
    PROFILE: tl.constexpr, L1: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """`tile = K`; or with `sums`, `sums[block] = sum(tile * K)` and `tile *= slope`."""
    blocks = b_step // WIDTH
    i = tl.program_id(0) // blocks * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    j = tl.program_id(0) % blocks * WIDTH + tl.arange(0, WIDTH)[None, :]
    statistic = _statistic(A + i, a_step, B + j, b_step, scale, features, L1)
    value, slope = PROFILE(statistic)
    entries, inside = tile + i * columns + j, (i < rows) & (j < columns)
    if sums is None:
        tl.store(entries, value, inside)
    else:
        weights = tl.load(entries, inside, 0.0)
        tl.store(sums + tl.program_id(0), tl.sum(weights * value))
        tl.store(entries, tl.where(statistic > 0, weights * slope, 0.0), inside)


def _panels(points: torch.Tensor, multiple: int) -> torch.Tensor:
    """(features, count) from (count, features), with zeros up to a multiple of the count."""
    out = points.new_zeros((points.shape[1], triton.cdiv(len(points), multiple) * multiple))
    if out.numel() >= 2**31:
        raise MemoryError("A GPU takes fewer than 2^31 coordinates at once: use fewer rows, or device='cpu'.")
    out[:, : len(points)] = points.T
    return out


@dataclass(frozen=True)
class Fused:
    """`scale` multiplies each difference, if the coordinates are not scaled already."""

    kernel: StationaryKernel
    scale: torch.Tensor | None

    def values(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        tile = A.new_empty((len(A), len(B)), dtype=torch.float64)
        self._over_tile(A, B, tile, None)
        return tile

    def weigh_slopes(self, A: torch.Tensor, B: torch.Tensor, W: torch.Tensor) -> torch.Tensor:
        """Return `sum(W * K)`, and multiply the contiguous W by the slopes, or by zero at no distance."""
        sums = W.new_empty(self._blocks(W))
        self._over_tile(A, B, W, sums)
        return sums.sum()

    def product(self, A: torch.Tensor, B: torch.Tensor, vector: torch.Tensor, room: int) -> torch.Tensor:
        """`K @ vector` in float64, with about `room` partial sums at a time."""
        columns, padded, pieces = _panels(B, _SIDE), _panels(vector[:, None], _SIDE), []
        runs, block = columns.shape[1] // _SIDE, (_SIDE, 32 // A.itemsize)
        stripes = spans(len(A), triton.cdiv(room // runs + 1, _SIDE) * _SIDE)
        mirror = A is B and len(stripes) == 1
        for stripe in stripes:
            rows = columns if mirror else _panels(A[stripe], _SIDE)
            sums = A.new_empty((runs, rows.shape[1]))
            self._launch(_product, sums.numel() // _SIDE, block, rows, columns, padded, sums, mirror)
            pieces.append(sums.sum(dim=0, dtype=torch.float64))
        return torch.cat(pieces)[: len(A)]

    @staticmethod
    def _blocks(tile: torch.Tensor) -> int:
        return prod(map(triton.cdiv, tile.shape, _TILE_BLOCK))

    def _over_tile(
        self, A: torch.Tensor, B: torch.Tensor, tile: torch.Tensor, sums: torch.Tensor | None
    ) -> None:
        rows, columns = _panels(A, 2 * _TILE_BLOCK[0]), _panels(B, _TILE_BLOCK[1])
        self._launch(_tile, self._blocks(tile), _TILE_BLOCK, rows, columns, tile, *tile.shape, sums)

    def _launch(
        self,
        routine: Any,
        programs: int,
        block: tuple[int, int],
        A: torch.Tensor,
        B: torch.Tensor,
        *rest: Any,
    ) -> None:
        points = A, A.shape[1], B, B.shape[1], self.scale, len(A)
        formula = _compiled(self.kernel.formula), self.kernel.pairing is ABSOLUTE_DISTANCE
        with _launching, torch.cuda.device(A.get_device()):
            routine[(programs,)](*points, *rest, *formula, *block, num_warps=4)
