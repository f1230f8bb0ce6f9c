"""A pool of read-only connections that is safe across threads and forks."""

import os
import sqlite3
import weakref
from contextlib import closing, suppress

from ngramdb.db.connection import Connection, error_name, may_write, retry_while_busy
from ngramdb.db.format import require_file
from ngramdb.db.snapshot import Shared, Snapshot
from ngramdb.db.sqlite_errors import translate_errors, translated
from ngramdb.errors import StoreError, warn

_pools: "weakref.WeakSet[ReaderPool]" = weakref.WeakSet()
_inherited: list[Snapshot] = []  # a child must neither use nor close its parent's connections


class ReaderPool:
    """The read-only connections to one store.

    `with pool() as snapshot` borrows one, and gives a snapshot of the latest commit.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.idle: list[Reader] = []
        self.shared: Shared = {}
        self.closed = False
        self.may_advise = True  # whether a reader is still to say that the format is an older one
        self.members: weakref.WeakSet[Reader] = weakref.WeakSet()
        _pools.add(self)
        # Unlike `__del__`, this runs at exit while the modules that it needs are still whole.
        weakref.finalize(self, _close_all, self.idle)

    def __call__(self) -> "Reader":
        try:
            while not (reader := self.idle.pop()).is_current():
                reader.snapshot.close()
                self.shared = {}  # it was of another file
        except IndexError:
            reader = Reader(self)
        return reader

    def require_open(self) -> None:
        """Raise StoreError if the store was closed."""
        if self.closed:
            raise StoreError(f"{self.path} was closed; open it again")

    def close_idle(self) -> None:
        _close_all(self.idle)


def _close_all(readers: list["Reader"]) -> None:
    """Close and drop the readers of a list, from which other threads may take some meanwhile."""
    with suppress(IndexError):
        while True:
            readers.pop().snapshot.close()


class Reader:
    """A read-only connection that gives a `Snapshot` when entered, and returns to its pool on exit.

    After an error, or unless it `is_reusable`, it is closed instead. SQLite's errors are translated
    on exit.
    """

    def __init__(self, pool: ReaderPool, is_reusable: bool = True) -> None:
        pool.require_open()
        self._pool = weakref.ref(pool)
        self._reusable = is_reusable
        self._path = path = pool.path
        require_file(path)
        if any(each.path == path and not each.connection.closed for each in _inherited):
            raise StoreError(
                f"this process was forked while another thread was reading {path}, so SQLite "
                "can't lock it here; fork before starting threads, or use the spawn method"
            )
        # Without its -wal file, a store can be read only by creating one. A user who can't write
        # the store mustn't, since that would lock out its owner. Nor may a journal be ignored.
        has_log = os.path.exists(path + "-wal") or os.path.exists(path + "-journal")
        self._immutable = not (may_write(path) or has_log)
        self._stamp = self._present_stamp()
        with translate_errors(path):
            mode = "ro&immutable=1" if self._immutable else "ro"
            connection = Connection(path, mode)
        self.snapshot = Snapshot(connection, path, pool.shared, self._pool)
        pool.members.add(self)

    def is_current(self) -> bool:
        """Return False if the file was replaced, or was changed in a way that SQLite can't see."""
        if self._immutable and os.path.exists(self._path + "-wal"):
            return False
        return self._stamp == self._present_stamp()

    def _present_stamp(self) -> object:
        """Return the file's inode, with its time of change if it is immutable or the inode is 0."""
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        is_enough = status.st_ino and not self._immutable
        return status.st_ino if is_enough else (status.st_ino, status.st_mtime_ns)

    def __enter__(self) -> Snapshot:
        try:
            pool = self._pool()
            self._begin()
        except BaseException as error:
            self.__exit__(None, error, None)
            raise
        if self.snapshot.is_outdated and pool and pool.may_advise:
            pool.may_advise = False
            warn(
                f"{self._path} has format {self.snapshot.file_format}, so it is converted each "
                "time that it is opened; upgrade saves that time"
            )
        return self.snapshot

    def _begin(self) -> None:
        """Begin the snapshot, after undoing any killed write that left a rollback journal.

        Giving a backup a log is such a write. A read-only connection can't undo it.
        """
        try:
            self.snapshot.begin()
        except sqlite3.OperationalError as error:
            if error_name(error) != "SQLITE_READONLY_ROLLBACK":
                raise
            if not may_write(self._path):
                raise StoreError(
                    f"a write to {self._path} was cut off; anyone who may write the store can "
                    "undo that by opening it"
                ) from error
            self.snapshot.driver.rollback()
            with closing(Connection(self._path, "rw")) as writer:
                retry_while_busy(lambda: writer.driver.execute("PRAGMA user_version").fetchall())
            self.snapshot.begin()

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        pool, clearer = self._pool(), None
        if isinstance(error, sqlite3.Error):
            clearer = translated(error, self._path, self.snapshot.connection)
        if error is None and self._reusable and pool and not pool.closed:
            self.snapshot.driver.commit()  # which keeps any overlay
            pool.idle.append(self)
        else:
            self.snapshot.close()
        if self._immutable and self._stamp != self._present_stamp():
            raise StoreError(f"{self._path} was written while it was being read; try again")
        if clearer:
            raise clearer from error


def is_being_read(path: str) -> bool:
    """Return whether this process has a query open on a store."""
    pools = (pool for pool in list(_pools) if pool.path == path)
    connections = (reader.snapshot.connection for pool in pools for reader in list(pool.members))
    return any(not each.closed and each.driver.in_transaction for each in connections)


def _before_fork() -> None:
    """Close idle connections, since a child would take SQLite's in-memory locks for its own."""
    for pool in list(_pools):
        pool.close_idle()


def _in_child() -> None:
    """Set the parent's connections aside, without using or closing them."""
    for pool in list(_pools):
        _inherited.extend(reader.snapshot for reader in pool.members)
        pool.idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
