"""The connection that writes to an existing store, and its checkpoints."""

import math
import os
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from ngramdb._util.outfiles import (
    Identity,
    declare_closed,
    declare_open,
    identities,
    own_files,
)
from ngramdb.db.connection import Connection, allow_interrupts, error_name, retry_while_busy
from ngramdb.db.log import Plan
from ngramdb.db.readers import is_being_read
from ngramdb.db.write_lock import free_turn
from ngramdb.errors import StoreError, warn

WRITING_PRAGMAS = "PRAGMA secure_delete = ON; PRAGMA cache_size = -16000"  # KiB

_SMALL_WRITE_ROWS = 5_000
_LONGEST_IDLE_LOG = 1_000  # pages
_SECONDS_FOR_READERS = 15

_writers: "weakref.WeakSet[Writer]" = weakref.WeakSet()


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


def _before_fork() -> None:
    """Close idle writing connections, which a child must not inherit."""
    for writer in list(_writers):
        writer.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)
