"""The PyTorch engine: the device, the size of its tiles, and the operator that suits each kernel."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from scipy import sparse

from ridgewise.engines.composite import MappedOperator, ProductOperator, SumOperator
from ridgewise.engines.devices import MissingDeviceError
from ridgewise.engines.engine import Engine
from ridgewise.engines.low_rank import LowRank
from ridgewise.engines.operator import KernelOperator
from ridgewise.engines.torch.elementary import DeviceElementary, DeviceLinear, DeviceStationary
from ridgewise.engines.torch.low_rank import DeviceLowRank
from ridgewise.engines.torch.operator import DeviceMapped, DeviceOperator, DeviceProduct, DeviceSum
from ridgewise.kernels import Kernel, Linear
from ridgewise.kernels.base import Elementary
from ridgewise.kernels.stationary import Stationary

_COMPOSITES: dict[type, type[DeviceOperator]] = {
    MappedOperator: DeviceMapped,
    ProductOperator: DeviceProduct,
    SumOperator: DeviceSum,
}
# A formula and its contraction hold up to about a dozen float64 tiles at once.
_BYTES_PER_ENTRY = 100
# Tiles that stay in a processor's cache, and tiles that make a GPU's launches negligible.
_CPU_TILE, _GPU_TILE = 2**17, 2**25
# The bytes to plan with on a device that does not tell its size.
_ROOM_ELSEWHERE = 4e9
_EXACT_ROWS_ON_CUDA = 400_000


class TorchEngine(Engine):
    """Runs products, sketches and gradient contractions on `device`, and the rest on host threads."""

    def __init__(
        self, device: str, n_jobs: int | None = None, max_memory: float | str | None = None, repeats: int = 1
    ) -> None:
        super().__init__(n_jobs, max_memory, repeats)
        self.device = _usable_device(device)
        self.has_triton, room = False, min(self.max_memory, _ROOM_ELSEWHERE)
        if self.device.type == "cuda":
            card = torch.cuda.get_device_properties(self.device)
            self.has_triton = card.major >= 7 and find_spec("triton") is not None
            # Free memory comes and goes, and a tile's size decides the order of sums: so use the total.
            room = min(self.max_memory, card.total_memory / 2)
            self.exact_rows = _EXACT_ROWS_ON_CUDA
        largest = _CPU_TILE if self.device.type == "cpu" else _GPU_TILE
        self.tile_entries = int(np.clip(room / 2 / _BYTES_PER_ENTRY, 2**12, largest))
        self._factor_room = room / 2

    def __exit__(self, *raised: object) -> None:
        super().__exit__(*raised)
        if isinstance(raised[1], torch.OutOfMemoryError):
            raise MemoryError(
                f"{self.device} ran out of memory. Set max_memory to what is free on it, which makes the "
                "tiles smaller, or use device='cpu'."
            ) from raised[1]

    def operator(self, kernel: Kernel, X: Any, Z: Any = None, dtype: Any = np.float64) -> KernelOperator:
        made: Any = super().operator(kernel, X, Z, dtype)
        if type(made) in _COMPOSITES and all(part.on_device for part in made.parts):
            made.__class__ = _COMPOSITES[type(made)]  # a subclass with more methods and no more state
        return made

    def elementary(self, kernel: Elementary, X: Any, dtype: np.dtype) -> KernelOperator:
        if sparse.issparse(X):  # a dense copy could exhaust the device
            return super().elementary(kernel, X, dtype)
        if isinstance(kernel, Stationary):
            return DeviceStationary(self, kernel, X, dtype)
        return (DeviceLinear if isinstance(kernel, Linear) else DeviceElementary)(self, kernel, X, dtype)

    def low_rank(self, operator: KernelOperator, capacity: int) -> LowRank:
        if isinstance(operator, DeviceOperator):
            return DeviceLowRank(operator, capacity)
        return super().low_rank(operator, capacity)

    def factor_room(self, operator: KernelOperator) -> float:
        return self._factor_room if isinstance(operator, DeviceOperator) else 0.0

    def upload(self, array: np.ndarray, dtype: Any = np.float64) -> torch.Tensor:
        """A contiguous tensor on the device, only to be read: on the CPU it can share the array's memory."""
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.device)

    def zeros(self, *shape: int) -> torch.Tensor:
        return torch.zeros(shape, dtype=torch.float64, device=self.device)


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
