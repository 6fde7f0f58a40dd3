"""A PyTorch device, the size of its tiles, and transfers to and from it."""

import os
import shutil
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ridgewise.engines.resources import MissingDeviceError, Resources

# A formula and its contraction hold up to about a dozen float64 tiles at once.
_BYTES_PER_ENTRY = 100
# Tiles that stay in a processor's cache, and tiles that make a GPU's launches negligible.
_CPU_TILE, _GPU_TILE = 2**17, 2**25
# The bytes to plan with on a device that does not tell its size.
_ROOM_ELSEWHERE = 4e9


class DeviceResources(Resources):
    """Host threads and memory, and a device beside them."""

    def __init__(
        self, device: str, n_jobs: int | None = None, max_memory: float | str | None = None, repeats: int = 1
    ) -> None:
        super().__init__(n_jobs, max_memory, repeats)
        self.device = _usable_device(device)
        self.has_triton, room = False, min(self.max_memory, _ROOM_ELSEWHERE)
        if self.device.type == "cuda":
            card = torch.cuda.get_device_properties(self.device)
            self.has_triton = _triton_runs(card.major)
            # Free memory comes and goes, and a tile's size decides the order of sums: so use the total.
            room = min(self.max_memory, card.total_memory / 2)
        largest = _CPU_TILE if self.device.type == "cpu" else _GPU_TILE
        self.tile_entries = int(np.clip(room / 2 / _BYTES_PER_ENTRY, 2**12, largest))
        self.factor_room = room / 2

    def __exit__(self, *raised: object) -> None:
        super().__exit__(*raised)
        if isinstance(raised[1], torch.OutOfMemoryError):
            raise MemoryError(
                f"{self.device} ran out of memory. Set max_memory to what is free on it, which makes the "
                "tiles smaller, or use device='cpu'."
            ) from raised[1]

    def upload(self, array: np.ndarray, dtype: Any = np.float64) -> torch.Tensor:
        """A contiguous tensor on the device, only to be read: on the CPU it can share the array's memory."""
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.device)

    def zeros(self, *shape: int) -> torch.Tensor:
        """A float64 tensor on the device."""
        return torch.zeros(shape, dtype=torch.float64, device=self.device)


def download(tensor: torch.Tensor) -> np.ndarray:
    """A tensor's values on the host."""
    return tensor.cpu().numpy()


def _triton_runs(compute_capability: int) -> bool:
    """Triton supports cards from 8.0 on, and builds each kernel's launcher from C, with Python's headers."""
    compilers = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return (
        compute_capability >= 8
        and find_spec("triton") is not None
        and any(map(shutil.which, compilers))
        and Path(sysconfig.get_path("include"), "Python.h").exists()
    )


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(
            f"There is no device called {name!r}. Use None or 'cpu', 'cuda', 'cuda:1' and so on."
        ) from None
    try:
        # PyTorch has a different error for each way of lacking a device, or float64 on it.
        torch.ones(1, dtype=torch.float64, device=device).item()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        raise MissingDeviceError(
            f"Cannot use device={name!r}: PyTorch {torch.__version__} cannot compute in float64 on it here "
            f"({str(error).splitlines()[0][:120]}). Use device='cpu', or a device that this machine and "
            "this build of PyTorch have."
        ) from None
    return device
