"""How much memory a job may use."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

# The folder, the files of the limit and the usage, and the statistics that count what the kernel frees
# on demand, which is mostly the page cache: cgroup v2, then v1.
_CGROUPS = (
    ("", "memory.max", "memory.current", "active_file|inactive_file|slab_reclaimable"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file|total_inactive_file"),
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


def _read(path: Path) -> str:
    """Sandboxes leave out some of these files, or refuse to show them."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""


def _limits(root: Path, own: Path) -> Iterator[tuple[int, int]]:
    """The limit and the bytes in use, for each of this process's control groups that has a limit."""
    groups = re.findall(r"^\d+:(?:[^:]*\bmemory\b[^:]*)?:/(.*)$", _read(own), re.MULTILINE)
    folders = {folder for group in groups for folder in (Path(group), *Path(group).parents)}
    for controller, limit_file, usage_file, reclaimable in _CGROUPS:
        for folder in (root / controller / folder for folder in folders):
            if (limit := _read(folder / limit_file)).isdigit():
                cached = re.findall(rf"^(?:{reclaimable}) (\d+)", _read(folder / "memory.stat"), re.MULTILINE)
                yield int(limit), max(int(_read(folder / usage_file) or 0) - sum(map(int, cached)), 0)


def container_limit(root: Path = _ROOT, own: Path = _OWN) -> float:
    """The tightest memory limit of this process's control groups, in bytes."""
    return min((limit for limit, _ in _limits(root, own)), default=float("inf"))


def container_room(root: Path = _ROOT, own: Path = _OWN) -> float:
    """The bytes left under the tightest memory limit of this process's control groups."""
    return min((max(limit - used, 0) for limit, used in _limits(root, own)), default=float("inf"))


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
