"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

# What renaming onto a file reports if that file is a mount point, or another user's in a shared folder.
_IRREPLACEABLE = (errno.EBUSY, errno.EXDEV, errno.EPERM, errno.EACCES)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same file name, which replaces `path` atomically on success.

    A symbolic link is followed, and an existing file keeps its owner, group and permissions. Where no
    new file can have those or take its place, as with a bind mount, the finished content is copied into
    it. A pipe or device receives the finished content too.
    """
    given = Path(path).expanduser()
    target = given.resolve()
    if given.is_dir():
        raise IsADirectoryError(errno.EISDIR, "This is a folder; give a file name", str(given))
    # /dev/stdout may stand for a regular file that the shell has opened for appending.
    stream = given.exists() and (not given.is_file() or given.parent in (Path("/dev"), Path("/dev/fd")))
    if not stream and not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "The folder for this file does not exist", str(given))
    if not stream and not os.access(target if target.exists() else target.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "This file or its folder is read-only", str(given))

    beside = not stream and os.access(target.parent, os.W_OK)
    with TemporaryDirectory(prefix=".ridgewise-", dir=target.parent if beside else None) as folder:
        temporary = Path(folder, given.name)
        temporary.touch()
        # Read now, because some writers put a private file of their own in the temporary one's place.
        usual_mode = temporary.stat().st_mode
        yield temporary
        with temporary.open("rb+") as content:
            if stream:
                with given.open("ab") as receiver:
                    shutil.copyfileobj(content, receiver)
                return
            os.fsync(content.fileno())
        if not target.exists():
            with suppress(OSError):  # some file systems have no modes
                temporary.chmod(usual_mode)
            temporary.replace(target)
        elif not (beside and _took_access(temporary, target) and _took_place(temporary, target)):
            _overwrite(target, temporary)


def _took_access(new: Path, old: Path) -> bool:
    """Give `new` the owner, group, mode and access lists of `old`, and say whether it has them now."""
    wanted = _access(old)
    with suppress(OSError):
        shutil.copystat(old, new)
    with suppress(OSError):  # that copied the old file's times as well
        os.utime(new)
    with suppress(OSError):
        if _access(new)[:2] != wanted[:2]:
            os.chown(new, *wanted[:2])
    return _access(new) == wanted


def _access(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_uid, status.st_gid, status.st_mode


def _took_place(new: Path, old: Path) -> bool:
    try:
        new.replace(old)
    except OSError as error:
        if error.errno not in _IRREPLACEABLE:
            raise
        return False
    return True


def _overwrite(target: Path, source: Path) -> None:
    """Copy `source` into the file `target`, and put the old content back if that fails."""
    backup = source.with_name("old" if source.name != "old" else "older")
    shutil.copyfile(target, backup)
    try:
        _copy_into(target, source)
    except BaseException:
        _copy_into(target, backup)
        raise


def _copy_into(target: Path, source: Path) -> None:
    # Cut to length only at the end, so that a full disk still has room for the old content.
    with source.open("rb") as content, target.open("rb+") as receiver:
        shutil.copyfileobj(content, receiver)
        receiver.truncate()
        os.fsync(receiver.fileno())
