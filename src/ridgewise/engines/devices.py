"""From an estimator's `device` to an engine, without importing PyTorch unless it is needed."""

from ridgewise.engines.engine import Engine
from ridgewise.engines.resources import MissingDeviceError
from ridgewise.extras import require


def is_host(device: str | None) -> bool:
    return device is None or device.partition(":")[0] == "cpu"


def engine_for(
    device: str | None, n_jobs: int | None = None, max_memory: float | str | None = None, repeats: int = 1
) -> Engine:
    """None and "cpu" are the Numba engine; "torch:cpu" is the PyTorch engine on CPU tensors."""
    if device is None or is_host(device):
        return Engine(n_jobs, max_memory, repeats)
    try:
        require("torch", "torch")
    except ModuleNotFoundError as error:
        raise MissingDeviceError(f"Cannot use device={device!r}. {error}") from error
    from ridgewise.engines.torch import TorchEngine

    return TorchEngine(device.removeprefix("torch:"), n_jobs, max_memory, repeats)
