"""The lock under which writers take turns.

SQLite's own lock is not enough: it doesn't cover a store that is still being created, and before
3.51.3 a checkpoint beside another connection's write could corrupt the file.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ngramdb.errors import StoreError
from ngramdb.messages import warn
from ngramdb.storage.connection import LOCK

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: int, held: bool) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(file: int, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


@contextmanager
def writers_turn(store: str) -> Iterator[None]:
    """Hold the store's lock file. The system frees it if the process dies."""
    path = store + LOCK
    try:
        if (file := _try_lock(path)) is None:
            warn(f"waiting for another writer to finish with {store}")
        while file is None:
            time.sleep(0.02)
            file = _try_lock(path)
    except OSError as error:
        raise StoreError(
            f"cannot write {store}: {error.strerror}; its folder must exist and be writable"
        ) from error
    try:
        yield
    finally:
        with suppress(OSError):
            os.unlink(path)
        _set_lock(file, False)  # closing is not enough if a child was forked meanwhile
        os.close(file)


def _try_lock(path: str) -> int | None:
    file = os.open(path, os.O_RDONLY | os.O_CREAT, 0o666)
    with suppress(BlockingIOError, PermissionError, FileNotFoundError):
        _set_lock(file, True)
        if os.path.samestat(os.fstat(file), os.stat(path)):  # the last holder may have unlinked it
            return file
    os.close(file)
    return None
