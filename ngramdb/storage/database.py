"""The handle on a store's file, which gives snapshots to read and transactions to write."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ngramdb._util.drafts import discard, drafting
from ngramdb._util.open_stores import DRAFT, own_files
from ngramdb.errors import ParameterError, StoreError, require
from ngramdb.messages import option, warn
from ngramdb.settings import Settings, StrPath
from ngramdb.storage.connection import Connection, exists
from ngramdb.storage.layout.format import lay_out, require_file
from ngramdb.storage.readers import Reader, ReaderPool
from ngramdb.storage.requested import RequestedSettings, require_same
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.lock import writers_turn
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.storage.writing.writer import WRITING_PRAGMAS, Writer
from ngramdb.tokens.registry import tokenizer_of
from ngramdb.tokens.tokenizer import unreadable_warning


class Database:
    """A store's file, shared by threads. `snapshot()` reads it and `transaction()` writes it.

    If settings are `requested`, the first write creates the file where there is none.
    """

    def __init__(self, path: StrPath, requested: RequestedSettings | None = None) -> None:
        self.path = os.path.realpath(path)
        require(
            os.fspath(path) != ":memory:" or not requested or self.exists,
            "a store can't be :memory:, since its readers and its writer share a file; "
            "give a path in a temporary folder",
        )
        self.own_files = own_files(self.path)
        self.requested = requested
        self.snapshot = ReaderPool(self.path)
        self._writer: Writer | None = None  # made by the first write

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path, self.requested)

    @property
    def exists(self) -> bool:
        return exists(self.path)

    def verify(self) -> None:
        """Raise an error unless the file is a usable store with the requested settings."""
        with self.snapshot() as snapshot:
            settings, version = snapshot.settings, snapshot.format_version
        if self.requested:
            asked, _ = self.requested.over(settings)
            require_same(settings, self.path, asked, "this call asks for")
            if asked.keeps_wording != settings.keeps_wording:
                raise _other_wording(self.path, settings, version)

    def snapshot_for(self, condition: object) -> Reader:
        """Return a reader of the latest commit, fit to run a user's `condition` if one is given."""
        return self.snapshot() if condition is None else Reader(self.snapshot, for_users_sql=True)

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self.snapshot.closed = True
        self.snapshot.close_idle()

    @contextmanager
    def transaction(self, defaults: RequestedSettings | None = None) -> Iterator[Transaction]:
        """Wait for the writers' lock, and yield a transaction that commits unless the block raises.

        If the store has to be created, `defaults` supply the settings that were not requested.
        """
        self.snapshot.require_open()
        if not self.requested:
            require_file(self.path)
        with writers_turn(self.path), translate_errors(self.path):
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
        """Yield a transaction on a new draft file, and give the draft the store's name at the end.

        A draft needs no journal, since nobody sees it until it is whole.
        """
        base, inherited = (defaults or RequestedSettings()).over(Settings())
        settings, vocabulary = requested.over(base)
        draft = self.path + DRAFT
        try:
            discard(*own_files(draft))  # left by a writer that was killed
            with drafting(draft, self.path), closing(Connection(draft, "rw")) as connection:
                connection.driver.executescript(
                    f"{WRITING_PRAGMAS}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"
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
        """Yield a transaction on the existing store, and raise its revision if any row changes."""
        self.verify()
        self._writer = self._writer or Writer(self.path)  # the writers' lock excludes other threads
        writing = self._writer.writing(lambda: transaction.only_adds)
        with writing as connection, self.snapshot() as before:
            changes = connection.driver.total_changes
            transaction: Transaction = Transaction(
                connection, before.settings, before, False, before.format_version
            )
            yield transaction
            changed = connection.driver.total_changes > changes
            revision = before.revision + 1
            if changed:
                connection.driver.execute("UPDATE _settings SET revision = revision + 1")
        if changed and transaction.only_adds:
            self.snapshot.note_addition(revision)


def _other_wording(path: str, settings: Settings, version: int) -> ParameterError:
    """Return the error for a call that disagrees with a store about keeping wording."""
    tokens_only = option("tokens_only", True)
    if version < 3:
        return ParameterError(f"{path} has format {version}; run upgrade on it, with {tokens_only}")
    return ParameterError(
        f"{path} was created {'without' if settings.keeps_wording else 'with'} {tokens_only}, "
        "which can't be changed; merge it into a new store that has the setting you want"
    )
