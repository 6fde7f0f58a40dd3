"""The routines' disk cache, in which anything that cannot be read or written is a miss.

Numba's own trusts its files, and numbers them in an index that two processes can write at once.
"""

import os
import pickle
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from ridgewise.engines.compiled import misses

_CHECKSUM_BYTES = sha256().digest_size


class _CheckedFiles:
    """One file for each signature and processor, which starts with a checksum of its name and content."""

    def __init__(self, folder: str, stem: str) -> None:
        self.folder, self.stem = Path(folder), stem

    def _path(self, key: Any) -> Path:
        variant = sha256(repr((key, numba.__version__, llvmlite.__version__)).encode()).hexdigest()[:24]
        return self.folder / f"{self.stem}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        return pickle.loads(content) if checksum == _checksum(path, content) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, content = self._path(key), dumps(compiled)
        unfinished = path.with_suffix(f".{uuid4().hex}.tmp")
        try:
            unfinished.write_bytes(_checksum(path, content) + content)
            os.replace(unfinished, path)
        finally:
            unfinished.unlink(missing_ok=True)


def _checksum(path: Path, content: bytes) -> bytes:
    return sha256(os.fsencode(path.name) + content).digest()


class DiskCache(FunctionCache):
    """Raises `RuntimeError` if no folder is writable. The function's name must identify its source."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None:
            for listener in misses.listeners:
                listener(str(sig))
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
