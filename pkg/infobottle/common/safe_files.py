"""Writes a file whole or not at all, and locks a folder.

Both rest on ``flock``, whose lock ends with the process that holds it, however that ends.
"""

import errno
import fcntl
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_TEMPORARY_NAME = re.compile(r"\.[0-9a-f]{16}\.partial")
#: A writer locks its temporary file well within this many seconds of making it.
_SECONDS_TO_LOCK = 60


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Whatever happens, ``path`` holds either all of ``content`` or what it held before.

    A link is followed. A file that is replaced keeps its permissions, and its owner if allowed.
    """
    target = Path(os.path.realpath(os.path.expanduser(path)))
    temporary = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        old = _regular_file_status(path)
        clear_temporary_files(target.parent)
        # Private from the start, since the old file may be.
        mode = 0o666 if old is None else 0o600
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with suppress(OSError):  # Where there are no locks, nothing is cleared either.
                fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content)
            file.flush()
            if old is not None:
                _copy_access(old, file.fileno())
            os.fsync(file.fileno())
            temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _regular_file_status(path: str | os.PathLike[str]) -> os.stat_result | None:
    """None if nothing is there. A folder, a pipe or a device is refused."""
    try:
        status = os.stat(os.path.expanduser(path))
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EEXIST
        raise OSError(code, "Not a regular file, so it was left as it is")
    return status


def _copy_access(old: os.stat_result, descriptor: int) -> None:
    # Only root may give a file away, and some file systems have neither owners nor modes.
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.fchown(descriptor, owner, group)
    with suppress(OSError):
        os.fchmod(descriptor, stat.S_IMODE(old.st_mode))


def clear_temporary_files(folder: Path) -> None:
    """Remove what killed writers left. A live writer locks its file before it writes to it."""
    with suppress(OSError):
        for name in filter(_TEMPORARY_NAME.fullmatch, os.listdir(folder)):
            with suppress(OSError):
                _remove_if_stale(folder / name)


def _remove_if_stale(path: Path) -> None:
    status = path.lstat()
    is_just_made = not status.st_size and time.time() - status.st_mtime < _SECONDS_TO_LOCK
    if stat.S_ISREG(status.st_mode) and not is_just_made:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            path.unlink()


@contextmanager
def locked_folder(folder: Path, refusal: str) -> Iterator[None]:
    """Hold the folder against other threads and processes, or raise ValueError(refusal)."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ValueError(refusal) from None
        except OSError as error:
            # Some cluster file systems have no locks, and must stay usable.
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EBADF):
                raise
        try:
            yield
        finally:
            # Closing is not enough if a forked child has a copy of the descriptor.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
    finally:
        os.close(descriptor)
