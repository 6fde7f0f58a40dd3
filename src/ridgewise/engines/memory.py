"""How much memory a job may use."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

# The limit, the usage and the statistics file with its key for reclaimable cache: cgroup v2, then v1.
_CGROUPS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)
_ROOT = Path("/sys/fs/cgroup")
_OWN = Path("/proc/self/cgroup")


def parse_size(size: float | str) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    match = re.fullmatch(r"([\d.]+(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]) > 0:
        raise ValueError(f"max_memory must be a number of bytes, or text such as '2GB', not {size!r}.")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def _limits(root: Path, own: Path) -> Iterator[tuple[int, int]]:
    """The limit and the bytes in use, for each of this process's control groups that has a limit."""
    groups = re.findall(r"^\d+:(?:memory)?:/(.*)$", own.read_text(), re.MULTILINE) if own.exists() else []
    folders = {folder for group in groups for folder in (Path(group), *Path(group).parents)}
    for controller, limit, usage, reclaimable in _CGROUPS:
        for folder in (root / controller / folder for folder in folders):
            if (folder / limit).exists() and (text := (folder / limit).read_text().strip()).isdigit():
                cached = re.search(rf"^{reclaimable} (\d+)", (folder / "memory.stat").read_text(), re.M)
                yield int(text), int((folder / usage).read_text()) - (int(cached[1]) if cached else 0)


def container_limit(root: Path = _ROOT, own: Path = _OWN) -> float:
    """The tightest memory limit of this process's control groups, in bytes."""
    return min((limit for limit, _ in _limits(root, own)), default=float("inf"))


def container_room(root: Path = _ROOT, own: Path = _OWN) -> float:
    """The bytes left under the tightest memory limit of this process's control groups."""
    return min((limit - used for limit, used in _limits(root, own)), default=float("inf"))


@cache
def total_memory() -> float:
    """The bytes of the machine, or of the container if that has fewer, whatever is in use."""
    import psutil  # here, since predictions never ask

    return min(psutil.virtual_memory().total, container_limit())


def available_memory() -> float:
    """The bytes that are free at this moment."""
    import psutil

    # A tenth is left for the estimates' own error and for the rest of the program.
    return 0.9 * min(psutil.virtual_memory().available, container_room())
