"""The handle on a store's file: snapshots to read, and transactions to write."""

import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from ngramdb._util.drafts import discard, drafting
from ngramdb._util.open_stores import DRAFT, own_files
from ngramdb.errors import StoreError, require
from ngramdb.messages import warn
from ngramdb.settings import Settings, StrPath
from ngramdb.storage.connection import Connection, exists, patiently
from ngramdb.storage.damage import DATABASE_ERRORS, error_name, in_users_terms
from ngramdb.storage.layout.format import lay_out, require_file
from ngramdb.storage.readers import Readers, is_being_read
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.writing.lock import writers_turn
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.tokenizer import unreadable_warning

_WRITING = "PRAGMA secure_delete = ON; PRAGMA cache_size = -16000"  # KiB


class Database:
    """With `requested` settings, the first write creates the file if there is none."""

    def __init__(self, path: StrPath, requested: RequestedSettings | None = None) -> None:
        self.path = os.path.realpath(path)
        require(
            os.fspath(path) != ":memory:" or not requested or self.exists,
            "a store can't be :memory:, since its readers and its writer share a file; "
            "give a path in a temporary folder",
        )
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
        self.snapshot.require_open()
        if not self.requested:
            require_file(self.path)
        with writers_turn(self.path), in_users_terms(self.path):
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
        try:
            discard(*own_files(draft))  # of a writer that was killed
            with drafting(draft, self.path), closing(Connection(draft, "rw")) as connection:
                connection.driver.executescript(
                    f"{_WRITING}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"
                )
                lay_out(connection, settings, vocabulary or inherited)
                if unreadable := tokenizer_of(settings).unreadable(vocabulary or ()):
                    warn(unreadable_warning("the vocabulary", unreadable))
                order_is_open = requested.order is None and defaults is None
                yield Transaction(connection, settings, None, order_is_open)
                connection.driver.commit()
                connection.driver.execute("PRAGMA journal_mode = WAL").fetchall()
                discard(self.path + "-wal", self.path + "-shm")  # a stale log would corrupt it
        except OSError as error:
            raise StoreError(f"cannot create {self.path}: {error}") from error
        self.verify()  # reading creates the side files, which other users' queries need

    @contextmanager
    def _change(self) -> Iterator[Transaction]:
        self.verify()
        with writing(self.path) as connection, self.snapshot() as before:
            changes = connection.driver.total_changes
            yield Transaction(connection, before.settings, before, False, before.format_version)
            if connection.driver.total_changes > changes:
                connection.driver.execute("UPDATE _settings SET revision = revision + 1")


@contextmanager
def writing(path: str) -> Iterator[Connection]:
    """A write transaction on an existing file. The caller holds the writers' lock."""
    if not os.access(path, os.W_OK):
        raise StoreError(f"cannot write {path}: permission denied")
    with ExitStack() as after_closing, closing(Connection(path, "rw")) as connection:
        driver = connection.driver
        _enter_log_mode(driver, path)
        # The last connection to close deletes the side files, unless it is read-only.
        keeper = after_closing.enter_context(closing(Connection(path, "ro")))
        patiently(lambda: keeper.driver.execute("PRAGMA user_version").fetchall())
        driver.executescript(
            f"{_WRITING}; PRAGMA wal_autocheckpoint = 0; PRAGMA synchronous = FULL; "
            "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON"
        )
        patiently(lambda: driver.execute("BEGIN IMMEDIATE"))
        try:
            yield connection
            driver.commit()
        finally:
            with suppress(*DATABASE_ERRORS):  # the commit stands; the next write tries again
                driver.rollback()
                driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _enter_log_mode(driver: sqlite3.Connection, path: str) -> None:
    """A restored backup has no log yet, and can get one only while nobody is reading it."""

    def switch() -> None:
        driver.execute("PRAGMA journal_mode = WAL").fetchall()

    try:
        patiently(switch, seconds=1)
    except sqlite3.OperationalError as error:
        if not error_name(error).startswith("SQLITE_BUSY"):
            raise
        warn(f"waiting for the queries on {path} to finish, before its first write")
        if is_being_read(path):  # the query may be the caller's own, which would never finish
            patiently(switch)
        else:
            patiently(switch, seconds=math.inf)
