"""What a task needs of the worker process that runs it."""

import ctypes
import os
import platform
from collections.abc import Callable
from functools import cache
from typing import Any

from distributed import get_worker

# The numbers of mallopt's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, with sizes above that of any tile.
_MALLOC_THRESHOLDS = {-1: 32 << 20, -3: 16 << 20}


def on_worker() -> bool:
    try:
        get_worker()
    except ValueError:
        return False
    return True


def with_tiles_reused(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function that evaluates a kernel."""
    if on_worker():
        _keep_freed_tiles()
    return function(*arguments)


@cache
def _keep_freed_tiles() -> None:
    """Dask tells glibc to return memory at once. Each tile then faults in new pages, at thrice its cost."""
    if "MALLOC_TRIM_THRESHOLD_" in os.environ and platform.libc_ver()[0] == "glibc":
        for option, size in _MALLOC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(option, size)
