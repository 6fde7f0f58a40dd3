"""Triton kernels that take a stationary kernel from coordinates to result without leaving registers.

Points are (count, features) tensors stored feature by feature. Distances are sums of differences,
never inner products, so no matrix unit rounds them.
"""

import threading
from dataclasses import dataclass
from functools import cache
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl

from ridgewise.engines.operator import spans
from ridgewise.kernels import profiles
from ridgewise.kernels.pairings import ABSOLUTE_DISTANCE
from ridgewise.kernels.stationary import Stationary

Pointer = Number = tl.tensor

_FAR = tl.constexpr(profiles.FAR)
# A program adds up at most this many columns, which bounds the rounding of its running sums.
_RUN = 4096
# Rows and columns of a program's block, and its warps.
_PRODUCT_BLOCK, _TILE_BLOCK = (128, 32, 4), (32, 128, 4)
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
        difference = tl.load(A) - tl.load(B)
        if scale is not None:
            difference *= tl.load(scale + feature)
        total += tl.abs(difference) if L1 else difference * difference
        A += a_step
        B += b_step
    return tl.minimum(total, _FAR)


# Triton would compile anew for each size that is 1 or a multiple of 16.
_kernel = triton.jit(
    do_not_specialize=["rows", "columns", "a_step", "b_step", "features"],
    do_not_specialize_on_alignment=["A", "B", "operand", "out"],
)


@_kernel
def _product(
    A: Pointer, rows: Number, a_step: Number, B: Pointer, columns: Number, b_step: Number,
    scale: Pointer, features: Number, operand: Pointer, out: Pointer,
    PROFILE: tl.constexpr, L1: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, RUN: tl.constexpr,
) -> None:  # fmt: skip
    """`out[run] = K[:, run's columns] @ operand[run's columns]`."""
    blocks = tl.cdiv(rows, HEIGHT)
    i, run = tl.program_id(0) % blocks * HEIGHT + tl.arange(0, HEIGHT), tl.program_id(0) // blocks
    # Past the end the last point stands in, which spares the inner loop its masks.
    own = A + tl.minimum(i, rows - 1)[:, None]
    sums = tl.zeros((HEIGHT, WIDTH), A.dtype.element_ty)
    for start in range(run * RUN, tl.minimum(run * RUN + RUN, columns), WIDTH):
        j = start + tl.arange(0, WIDTH)[None, :]
        value, _ = PROFILE(
            _statistic(own, a_step, B + tl.minimum(j, columns - 1), b_step, scale, features, L1)
        )
        sums += value * tl.load(operand + j, j < columns, 0.0)
    tl.store(out + run * rows + i, tl.sum(sums.to(tl.float64), 1), i < rows)


@_kernel
def _tile(
    A: Pointer, rows: Number, a_step: Number, B: Pointer, columns: Number, b_step: Number,
    scale: Pointer, features: Number, operand: Pointer, out: Pointer,
    PROFILE: tl.constexpr, L1: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """`operand = K`; or with `out`, `out[block] = sum(operand * K)` and `operand *= slope`."""
    blocks = tl.cdiv(columns, WIDTH)
    i = tl.program_id(0) // blocks * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    j = tl.program_id(0) % blocks * WIDTH + tl.arange(0, WIDTH)[None, :]
    statistic = _statistic(
        A + tl.minimum(i, rows - 1), a_step, B + tl.minimum(j, columns - 1), b_step, scale, features, L1
    )
    value, slope = PROFILE(statistic)
    entries, inside = operand + i * columns + j, (i < rows) & (j < columns)
    if out is None:
        tl.store(entries, value, inside)
    else:
        weights = tl.load(entries, inside, 0.0)
        tl.store(out + tl.program_id(0), tl.sum(weights * value))
        tl.store(entries, tl.where(statistic > 0, weights * slope, 0.0), inside)


@dataclass(frozen=True)
class Fused:
    """`scale` multiplies each difference, if the coordinates are not scaled already."""

    kernel: Stationary
    scale: torch.Tensor | None

    def values(self, A: torch.Tensor, B: torch.Tensor) -> torch.Tensor:
        tile = A.new_empty((len(A), len(B)), dtype=torch.float64)
        self._launch(_tile, self._blocks(A, B), _TILE_BLOCK, A, B, tile, None)
        return tile

    def weigh_slopes(self, A: torch.Tensor, B: torch.Tensor, W: torch.Tensor) -> torch.Tensor:
        """Return `sum(W * K)`, and multiply the contiguous W by the slopes, or by zero at no distance."""
        sums = W.new_empty(self._blocks(A, B))
        self._launch(_tile, len(sums), _TILE_BLOCK, A, B, W, sums)
        return sums.sum()

    def product(self, A: torch.Tensor, B: torch.Tensor, vector: torch.Tensor, room: int) -> torch.Tensor:
        """`K @ vector` in float64, with at most `room` partial sums at a time."""
        runs, pieces = triton.cdiv(len(B), _RUN), []
        for rows in spans(len(A), room // runs):
            sums = A.new_empty((runs, rows.stop - rows.start), dtype=torch.float64)
            programs = runs * triton.cdiv(sums.shape[1], _PRODUCT_BLOCK[0])
            self._launch(_product, programs, _PRODUCT_BLOCK, A[rows], B, vector, sums, RUN=_RUN)
            pieces.append(sums.sum(dim=0))
        return torch.cat(pieces)

    @staticmethod
    def _blocks(A: torch.Tensor, B: torch.Tensor) -> int:
        return triton.cdiv(len(A), _TILE_BLOCK[0]) * triton.cdiv(len(B), _TILE_BLOCK[1])

    def _launch(
        self,
        routine: Any,
        programs: int,
        block: tuple[int, int, int],
        A: torch.Tensor,
        B: torch.Tensor,
        *arrays: torch.Tensor | None,
        **constants: int,
    ) -> None:
        points = [item for side in (A, B) for item in (side, len(side), side.stride(1))]
        formula = _compiled(self.kernel.formula), self.kernel.pairing is ABSOLUTE_DISTANCE
        with _launching, torch.cuda.device(A.get_device()):
            routine[(programs,)](
                *points,
                self.scale,
                A.shape[1],
                *arrays,
                *formula,
                *block[:2],
                num_warps=block[2],
                **constants,
            )
