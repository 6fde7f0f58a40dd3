"""Everything that can be built from tiles on a device.

Device tiles are float64 whatever precision computed them. So is every matrix product here, which
keeps TF32 and autocast out of them without touching PyTorch's global settings. No sum uses atomics,
so results repeat bit for bit.
"""

from typing import Any

import numpy as np
import torch

from ridgewise.engines.composite import MappedOperator, ProductOperator, SumOperator
from ridgewise.engines.low_rank import LowRankFactor
from ridgewise.engines.operator import KernelOperator
from ridgewise.engines.tiles import ALL, Index, spans
from ridgewise.engines.torch.entries import DeviceEntries
from ridgewise.engines.torch.low_rank import DeviceLowRank
from ridgewise.engines.torch.resources import DeviceResources, download


class DeviceOperator(KernelOperator, DeviceEntries):
    """`tile` and `local_blocks` stay on the host, where solvers use them in cache-sized pieces."""

    engine: DeviceResources
    on_device = True

    def device_tiles(self) -> list[tuple[slice, slice, bool]]:
        """Rows, columns, and whether the tile also stands for its mirror image."""
        entries = self.engine.tile_entries
        height = max(int(entries**0.5), entries // self.shape[1])
        width = entries // min(height, self.shape[0])
        return [(rows, *tile) for rows in spans(self.shape[0], height) for tile in self.tiles_of(rows, width)]

    def _device_height(self, columns: int) -> int:
        return max(1, self.engine.tile_entries // max(columns, 1))

    def low_rank(self, capacity: int) -> LowRankFactor:
        return DeviceLowRank(self, capacity)

    @property
    def factor_room(self) -> float:
        return self.engine.factor_room

    def block(self, rows: Index = ALL, columns: Index = ALL) -> np.ndarray:
        chosen = np.arange(self.shape[0])[rows]
        out = np.empty((len(chosen), len(np.arange(self.shape[1])[columns])), self.dtype)
        for part in spans(len(chosen), self._device_height(out.shape[1])):
            torch.from_numpy(out[part]).copy_(self.device_tile(chosen[part], columns))
        return out

    def product(self, V: np.ndarray) -> np.ndarray:
        vectors, out = self.engine.upload(V), self.engine.zeros(self.shape[0], V.shape[1])
        for rows, columns, mirror in self.device_tiles():
            tile = self.device_tile(rows, columns)
            out[rows] += tile @ vectors[columns]
            if mirror:
                out[columns] += tile.T @ vectors[rows]
        return download(out)

    def normal_product(self, V: np.ndarray, weights: np.ndarray, Y: np.ndarray | None = None) -> np.ndarray:
        # A GPU evaluates a fused kernel twice in less time than it writes and reads its entries once.
        errors = self.product(V) if Y is None else self.product(V) - Y
        return self.transposed().product(errors * weights[:, None])

    def scattered(self, factors: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
        out, order = np.empty((size, self.shape[1]), self.dtype), np.argsort(slots, kind="stable")
        counts = np.bincount(slots, minlength=size)
        starts = np.cumsum(counts) - counts
        for targets in spans(size, self._device_height(self.shape[1])):
            total = self.engine.zeros(targets.stop - targets.start, self.shape[1])
            # Each turn adds one row to every slot, with a factor of zero where a slot has run out.
            for turn in range(counts[targets].max()):
                rows = order.take(starts[targets] + turn, mode="clip")
                signed = self.engine.upload(factors[rows] * (turn < counts[targets]))
                total.addcmul_(self.device_tile(rows, ALL), signed[:, None])
            torch.from_numpy(out[targets]).copy_(total)
        return out


class _DeviceComposite(DeviceOperator):
    combine: Any

    def device_tile(self, rows: Index, columns: Index) -> torch.Tensor:
        return self.combine(lambda part: part.device_tile(rows, columns))


class DeviceSum(SumOperator, _DeviceComposite):
    pass


class DeviceProduct(ProductOperator, _DeviceComposite):
    pass


class DeviceMapped(MappedOperator, DeviceOperator):
    inner: DeviceOperator

    def device_tile(self, rows: Index, columns: Index) -> torch.Tensor:
        return self.inner.device_tile(rows, columns)
