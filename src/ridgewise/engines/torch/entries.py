"""The least that a kernel matrix on a device offers."""

from abc import abstractmethod

import torch

from ridgewise.engines.entries import Entries
from ridgewise.engines.tiles import Index
from ridgewise.engines.torch.resources import DeviceResources


class DeviceEntries(Entries):
    """A matrix whose entries can also be computed on a device."""

    engine: DeviceResources

    @abstractmethod
    def device_tile(self, rows: Index, columns: Index) -> torch.Tensor:
        """A new float64 tensor of entries."""
