"""The connection that writes to an existing store, and the lock under which writers take turns.

SQLite's own lock is not enough: it doesn't cover a store that is still being created, and before
3.51.3 a checkpoint beside another connection's write could lose that write. So every checkpoint
holds this lock. SQLite runs none by itself, since a read-only connection is always closed last.
The lock is not filelock's, which would leave its file beside every store, backup and output.
"""

import math
import os
import sqlite3
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from ngramdb._util.outfiles import (
    LOCK,
    Identity,
    declare_closed,
    declare_open,
    identities,
    own_files,
)
from ngramdb.db.connection import Connection, allow_interrupts, error_name, retry_while_busy
from ngramdb.db.log import Plan
from ngramdb.db.readers import is_being_read
from ngramdb.errors import StoreError, warn

if sys.platform == "win32":
    import msvcrt

    def _set_lock(file: int, held: bool) -> None:
        msvcrt.locking(file, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set_lock(file: int, held: bool) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


WRITING_PRAGMAS = "PRAGMA secure_delete = ON; PRAGMA cache_size = -16000"  # KiB

_SMALL_WRITE_ROWS = 5_000
_LONGEST_IDLE_LOG = 1_000  # pages
_SECONDS_FOR_READERS = 15
_QUIET_SECONDS = 1  # a shorter wait for the lock gives no warning

_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()
_held: set[int] = set()  # the descriptors of this process's open lock files


class Writer:
    """The source of write transactions on one store.

    Opening a connection costs more than a small write does, so it stays open after one.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self._idle: list[_WritingConnection] = []  # at most one
        self._held_back: int | None = None  # the id of this process, if readers kept the log in use
        _writers.add(self)

    @contextmanager
    def writing(self, plan: Plan) -> Iterator[Connection]:
        """Yield a connection in a transaction, and commit it. The caller holds the writers' lock.

        Every commit is copied to the main file at once, so that a store whose side files are lost
        loses no write. The log is then emptied, so that removed text doesn't linger there, unless
        the write was small and only added sources.
        """
        store = self._take()
        driver, keep = store.connection.driver, False
        try:
            retry_while_busy(lambda: driver.execute("BEGIN IMMEDIATE"))
            changes = driver.total_changes
            yield store.connection
            driver.commit()
            is_small = driver.total_changes - changes < _SMALL_WRITE_ROWS
            # Without an inode, a kept connection couldn't tell that the store had been replaced.
            keep = is_small and not any(isinstance(each, str) for each in store.files)
        finally:
            self._checkpoint(driver, may_linger=keep and plan.only_adds)
            if keep:
                self._idle.append(store)
            else:
                store.close()

    def overwrite(self, copy: Connection) -> None:
        """Give the store the pages of a changed copy, in one transaction, under the lock."""
        with closing(self._take()) as store:
            copy.driver.backup(store.connection.driver)
            self._checkpoint(store.connection.driver, may_linger=False)

    def empty_log(self) -> None:
        """Empty the log if readers kept this writer from doing so, and no other is at work."""
        if self._held_back == os.getpid():
            with free_turn(self._path) as is_free, suppress(sqlite3.Error):
                if is_free:
                    with closing(self._take()) as store:
                        self._checkpoint(store.connection.driver, may_linger=False)

    def _checkpoint(self, driver: sqlite3.Connection, may_linger: bool) -> None:
        """Copy the log to the main file, and then empty it, unless it is short and `may_linger`."""
        pages, is_done = _checkpoint(driver, "PASSIVE" if may_linger else "TRUNCATE")
        if may_linger and is_done and pages > _LONGEST_IDLE_LOG:
            _, is_done = _checkpoint(driver, "TRUNCATE")
        self._held_back = None if is_done else os.getpid()

    def vacuum(self) -> None:
        """Write the store afresh in one transaction, and empty the write-ahead log.

        The caller holds the writers' lock. Raise StoreError if a reader keeps the log in use.
        """
        with closing(self._take()) as store:
            driver = store.connection.driver
            allow_interrupts(driver)
            retry_while_busy(lambda: driver.execute("VACUUM"))
            driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()  # which takes the time
            deadline = time.monotonic() + _SECONDS_FOR_READERS
            while driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    raise StoreError(
                        f"a reader is still using {self._path} as it was, so its -wal file can't "
                        "be emptied, and removed text may remain; end that query or transaction, "
                        "and compact again"
                    )
                time.sleep(0.05)

    def close(self) -> None:
        with suppress(IndexError):
            self._idle.pop().close()

    def _take(self) -> "_WritingConnection":
        """Return the idle connection if it is still to the same files, or else open a new one."""
        with suppress(IndexError):
            store = self._idle.pop()
            if store.files == identities([self._path, self._path + "-wal"]):
                return store
            store.close()  # the store was replaced
        return _WritingConnection(self._path)


class _WritingConnection:
    """A writing connection, together with a read-only one that is closed after it.

    The last connection to close deletes the side files, unless it is read-only.
    """

    def __init__(self, path: str) -> None:
        with ExitStack() as stack:
            keeper = stack.enter_context(closing(Connection(path, "ro")))
            self.connection = stack.enter_context(closing(Connection(path, "rw")))
            _enter_log_mode(self.connection.driver, path)
            retry_while_busy(lambda: keeper.driver.execute("PRAGMA user_version").fetchall())
            self.connection.driver.executescript(
                f"{WRITING_PRAGMAS}; PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = FULL; "
                "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"
            )
            resources = stack.pop_all()
        self.files = identities([path, path + "-wal"])
        declare_open(self.connection, own_files(path))
        self.close = weakref.finalize(self, _close, resources, self.connection, path, self.files)


def _close(resources: ExitStack, connection: Connection, path: str, files: set[Identity]) -> None:
    """Empty the log and close the connections.

    The log is left if the store was replaced, or to another writer that holds the lock.
    """
    with resources, free_turn(path) as is_free:
        if is_free and files == identities([path, path + "-wal"]):
            _checkpoint(connection.driver, "TRUNCATE")
    declare_closed(connection)


def _checkpoint(driver: sqlite3.Connection, mode: str) -> tuple[int, bool]:
    """Roll back any open transaction, and copy the log to the main file, under the writers' lock.

    Return the number of pages in the log, and whether the checkpoint got to its end.
    """
    with suppress(sqlite3.Error):  # the commit stands; the next write tries again
        driver.rollback()
        ((is_busy, pages, copied),) = driver.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
        return pages, not is_busy and copied == pages
    return 0, False


def _enter_log_mode(driver: sqlite3.Connection, path: str) -> None:
    """Switch a store to write-ahead logging, waiting for its readers if need be.

    A copy of a backup has no log yet, and can get one only while nobody is reading it.
    """

    def switch() -> None:
        driver.execute("PRAGMA journal_mode = WAL").fetchall()

    try:
        retry_while_busy(switch, seconds=1)
    except sqlite3.OperationalError as error:
        if not error_name(error).startswith("SQLITE_BUSY"):
            raise
        warn(f"waiting for the queries on {path} to finish, before its first write")
        if is_being_read(path):  # the query may be the caller's own, which would never finish
            retry_while_busy(switch)
        else:
            retry_while_busy(switch, seconds=math.inf)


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


def _before_fork() -> None:
    """Close idle writing connections, which a child must not inherit."""
    for writer in list(_writers):
        writer.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_close_inherited)
