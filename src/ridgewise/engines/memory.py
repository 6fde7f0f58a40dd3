"""How much memory a job may use."""

import re
from pathlib import Path

# The limit, the usage and the statistics file with its key for reclaimable cache: cgroup v2, then v1.
_CGROUPS = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def parse_size(size: float | str) -> int:
    """Bytes, from a number or from text such as "2GB" or "512 MiB"."""
    match = re.fullmatch(r"([\d.]+(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match or not float(match[1]) > 0:
        raise ValueError(f"max_memory must be a number of bytes, or text such as '2GB', not {size!r}.")
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def container_room(root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")) -> float:
    """The bytes left under the tightest memory limit of this process's control groups."""
    groups = re.findall(r"^\d+:(?:memory)?:/(.*)$", own.read_text(), re.MULTILINE) if own.exists() else []
    folders = {folder for group in groups for folder in (Path(group), *Path(group).parents)}
    room = float("inf")
    for controller, limit, usage, reclaimable in _CGROUPS:
        for folder in (root / controller / folder for folder in folders):
            if (folder / limit).exists() and (text := (folder / limit).read_text().strip()).isdigit():
                cached = re.search(rf"^{reclaimable} (\d+)", (folder / "memory.stat").read_text(), re.M)
                used = int((folder / usage).read_text()) - (int(cached[1]) if cached else 0)
                room = min(room, int(text) - used)
    return room


def available_memory() -> float:
    import psutil  # here, since predictions and small fits never ask

    # A tenth is left for the estimates' own error and for the rest of the program.
    return 0.9 * min(psutil.virtual_memory().available, container_room())
