"""The lock under which writers take turns.

SQLite's own lock is not enough: it doesn't cover a store that is still being created, and before
3.51.3 a checkpoint beside another connection's write could lose that write. So every checkpoint
holds this lock. SQLite runs none by itself, since a read-only connection is always closed last.
The lock is not filelock's, which would leave its file beside every store, backup and output.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ngramdb._util.outfiles import LOCK
from ngramdb.errors import StoreError, warn

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: int, held: bool) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(file: int, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


_QUIET_SECONDS = 1  # a shorter wait for the lock gives no warning

_held: set[int] = set()  # the descriptors of this process's open lock files


@contextmanager
def writers_turn(store: str) -> Iterator[None]:
    """Wait for the store's lock file, and hold it during the block.

    The system frees the lock if the process dies.
    """
    path = store + LOCK
    try:
        file = _wait_for(path, store)
    except OSError as error:
        raise StoreError(
            f"cannot write {store}: {error.strerror} for {path}; its folder must exist and be "
            "writable"
        ) from error
    try:
        yield
    finally:
        if file in _held:  # in a forked child, the lock is the parent's to give up
            _give_up(file, path)


@contextmanager
def free_turn(store: str) -> Iterator[bool]:
    """Hold the store's lock file during the block if it is free, and yield whether it was."""
    path, file = store + LOCK, None
    with suppress(OSError):
        file = _try_lock(path)
    try:
        yield file is not None
    finally:
        if file is not None:
            _give_up(file, path)


def _give_up(file: int, path: str) -> None:
    """Unlock, close and delete the lock file.

    POSIX must delete it first, or the next writer could lock it just before it went. Windows
    deletes only a file that nobody has open, so there a waiting writer inherits it.
    """
    with suppress(OSError):
        os.unlink(path)
    _set_lock(file, False)
    _close_lock(file)
    if sys.platform == "win32":
        with suppress(OSError):
            os.unlink(path)


def _wait_for(path: str, store: str) -> int:
    """Return the descriptor of the lock file once it is locked, and warn if that takes long."""
    start, warned = time.monotonic(), False
    while True:
        overdue = time.monotonic() - start > _QUIET_SECONDS
        try:
            if (file := _try_lock(path)) is not None:
                return file
        except PermissionError:
            if not os.path.exists(path):
                raise
            if overdue:  # a live writer would have made it readable by now
                os.unlink(path)
                continue
        if overdue and not warned:
            warn(f"waiting for another writer to finish with {store}")
            warned = True
        time.sleep(0.02)


def _try_lock(path: str) -> int | None:
    """Open and lock the lock file, and return its descriptor, or None if it is taken."""
    try:
        file = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
        with suppress(OSError):
            os.chmod(path, 0o666)  # whatever the umask, since other users lock it too
    _held.add(file)
    with suppress(BlockingIOError, PermissionError, FileNotFoundError):
        _set_lock(file, True)
        if os.path.samestat(os.fstat(file), os.stat(path)):  # the last holder may have unlinked it
            return file
    _close_lock(file)
    return None


def _close_lock(file: int) -> None:
    _held.discard(file)
    os.close(file)


def _close_inherited() -> None:
    """Close inherited lock files in a forked child, or it would hold a killed parent's lock."""
    for file in list(_held):
        _close_lock(file)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited)
