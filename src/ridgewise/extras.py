"""Optional dependencies."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This feature needs {error.name}, which comes with the '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of ridgewise.',
            name=error.name,
        ) from error
