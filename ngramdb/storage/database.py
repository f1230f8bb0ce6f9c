"""The handle on a store's file: snapshots to read, and transactions to write."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from ngramdb._util.outfiles import discard, publish
from ngramdb.errors import StoreError
from ngramdb.settings import Settings, StrPath
from ngramdb.storage.connection import (
    DATABASE_ERRORS,
    DRAFT,
    Connection,
    exists,
    explaining,
    own_files,
    patiently,
)
from ngramdb.storage.layout.format import lay_out, require_file
from ngramdb.storage.readers import Readers
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.writing.lock import writers_turn
from ngramdb.storage.writing.transaction import Transaction

_WRITE_CACHE = -16_000  # KiB


class Database:
    """With `requested` settings, the first write creates the file if there is none."""

    def __init__(self, path: StrPath, requested: RequestedSettings | None = None) -> None:
        self.path = os.path.realpath(path)
        self.own_files = own_files(self.path)
        self.requested = requested
        self.snapshot = Readers(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path, self.requested)

    @property
    def exists(self) -> bool:
        return exists(self.path)

    def verify(self) -> None:
        """Refuse, untouched, a file that is no store of this format with the settings asked for."""
        with self.snapshot() as snapshot:
            settings = snapshot.settings
        if self.requested:
            self.requested.check(settings, self.path)

    def close(self) -> None:
        self.snapshot.closed = True
        self.snapshot.close_idle()

    @contextmanager
    def transaction(self, defaults: RequestedSettings | None = None) -> Iterator[Transaction]:
        """All or nothing. `defaults` fill in for the request if the store is created."""
        if not self.requested:
            require_file(self.path)
        with writers_turn(self.path), explaining(self.path):
            if self.requested and not self.exists:
                write = self._create(self.requested, defaults)
            else:
                write = self._change()
            with write as transaction:
                yield transaction

    @contextmanager
    def _create(
        self, requested: RequestedSettings, defaults: RequestedSettings | None
    ) -> Iterator[Transaction]:
        """A draft needs no journal, and appears under the store's name only when it is whole."""
        base, inherited = (defaults or RequestedSettings()).over(Settings())
        settings, vocabulary = requested.over(base)
        draft = self.path + DRAFT
        discard(draft)
        try:
            with closing(Connection(draft, "rwc")) as connection:
                connection.driver.executescript(
                    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; "
                    f"PRAGMA cache_size = {_WRITE_CACHE}; BEGIN"
                )
                lay_out(connection, settings, vocabulary or inherited)
                order_is_open = requested.order is None and defaults is None
                yield Transaction(connection, settings, None, order_is_open)
                connection.driver.commit()
                connection.driver.execute("PRAGMA journal_mode = WAL").fetchall()
            discard(self.path + "-wal", self.path + "-shm")  # a stale log would corrupt it
            publish(draft, self.path)
        except OSError as error:
            raise StoreError(f"cannot create {self.path}: {error}") from error
        finally:
            discard(draft, draft + "-wal", draft + "-shm")
        self.verify()  # reading creates the side files, which other users' queries need

    @contextmanager
    def _change(self) -> Iterator[Transaction]:
        self.verify()
        with writing(self.path) as connection, self.snapshot() as before:
            changes = connection.driver.total_changes
            yield Transaction(connection, before.settings, before, order_is_open=False)
            if connection.driver.total_changes > changes:
                connection.driver.execute("UPDATE _settings SET revision = revision + 1")


@contextmanager
def writing(path: str) -> Iterator[Connection]:
    """A write transaction on an existing file. The caller holds the writers' lock."""
    if not os.access(path, os.W_OK):
        raise StoreError(f"cannot write {path}: permission denied")
    with ExitStack() as after_closing, closing(Connection(path, "rw")) as connection:
        driver = connection.driver
        patiently(lambda: driver.execute("PRAGMA journal_mode = WAL").fetchall())
        # The last connection to close deletes the side files, unless it is read-only.
        keeper = after_closing.enter_context(closing(Connection(path, "ro")))
        patiently(lambda: keeper.driver.execute("PRAGMA user_version").fetchall())
        driver.executescript(
            "PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 0; "
            f"PRAGMA cache_size = {_WRITE_CACHE}"
        )
        patiently(lambda: driver.execute("BEGIN IMMEDIATE"))
        try:
            yield connection
            driver.commit()
        finally:
            with suppress(*DATABASE_ERRORS):  # the commit stands; the next write tries again
                driver.rollback()
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
