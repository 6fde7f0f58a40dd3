"""What the routines' disk cache is keyed on. Numba itself only notices edits in a routine's own file."""

from hashlib import sha256
from pathlib import Path


def inlined_sources() -> list[Path]:
    """Every file whose code or constants can end up inside a compiled routine."""
    folder = Path(__file__).parent
    return [*sorted(folder.glob("*.py")), folder.parents[1] / "kernels" / "profiles.py"]


def _digest() -> str | None:
    try:
        return sha256(b"\0".join(path.read_bytes() for path in inlined_sources())).hexdigest()[:16]
    except OSError:  # as in a zipped or frozen application
        return None


_AT_IMPORT = _digest()


def cache_key() -> str | None:
    """A digest of the inlined source, or None if that is not known to be the code that is running.

    Routines are loaded on first use, so after an upgrade a running process can hold parts of two versions.
    """
    return _AT_IMPORT if _digest() == _AT_IMPORT else None
