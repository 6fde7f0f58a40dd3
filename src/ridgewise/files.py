"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` atomically on success.

    A symbolic link is followed, and an existing file keeps its permissions. A pipe or device cannot
    be replaced, so it receives the finished content instead.
    """
    given = Path(path).expanduser()
    target = given.resolve()
    if given.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; give a file name", str(given))
    # /dev/stdout may stand for a regular file that the shell has opened for appending.
    stream = given.exists() and (not given.is_file() or given.parent in (Path("/dev"), Path("/dev/fd")))
    if not stream and not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder for this file does not exist", str(given))
    if not stream and any(
        place.exists() and not os.access(place, os.W_OK) for place in (target, target.parent)
    ):
        raise PermissionError(errno.EACCES, "This file or its folder is read-only", str(given))

    with TemporaryDirectory(prefix=".ridgewise-", dir=None if stream else target.parent) as folder:
        temporary = Path(folder, given.name)
        temporary.touch()
        # Read now, because some writers put a private file of their own in the temporary one's place.
        mode = (target if target.is_file() else temporary).stat().st_mode
        yield temporary
        with temporary.open("rb+") as content:
            if stream:
                with given.open("ab") as receiver:
                    shutil.copyfileobj(content, receiver)
                return
            os.fsync(content.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
