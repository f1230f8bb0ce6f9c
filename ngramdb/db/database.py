"""The handle on a store's file, which gives snapshots to read and transactions to write."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from ngramdb._util.outfiles import (
    DRAFT,
    Guard,
    discard,
    drafting,
    identities,
    is_database,
    none_of,
    own_files,
)
from ngramdb.db.connection import Connection, exists, may_write
from ngramdb.db.damage import checked_rows
from ngramdb.db.format import create_views, lay_out, require_file
from ngramdb.db.ledger import origin_of
from ngramdb.db.log import Plan, write_entry
from ngramdb.db.models import update_constants
from ngramdb.db.readers import ReaderPool
from ngramdb.db.requested import RequestedSettings, require_same
from ngramdb.db.schema import FORMAT_VERSION
from ngramdb.db.snapshot import Snapshot
from ngramdb.db.sources import entries
from ngramdb.db.sqlite_errors import translate_errors
from ngramdb.db.transaction import Transaction
from ngramdb.db.withheld import WithheldTables
from ngramdb.db.write_lock import writers_turn
from ngramdb.db.writer import WRITING_PRAGMAS, Writer
from ngramdb.errors import DamageError, StoreError, option, require, warn
from ngramdb.files import format_of
from ngramdb.files.fingerprints import fingerprint
from ngramdb.files.input_file import InputFile, path_text, split_extension
from ngramdb.files.options import ReadOptions
from ngramdb.settings import Settings, StrPath
from ngramdb.text import tokenizer_of
from ngramdb.text.tokenizer import unreadable_warning

MISBUILT = (
    "an earlier release wrote such pages under some builds of SQLite, such as Apple's; run "
    "compact, which mends them"
)
_HOW_TO_CHANGE_SETTINGS = (
    "settings are fixed when a store is created, so use the same ones, or merge it into a new "
    "store that has the settings you want"
)
# A file that nobody else can see needs no journal.
_BEGIN_PRIVATELY = f"{WRITING_PRAGMAS}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN"
_NEW_FILE = "PRAGMA page_size = 4096; PRAGMA auto_vacuum = NONE"  # whatever the build's defaults


class Database:
    """A store's file, shared by threads. `snapshot()` reads it and `transaction()` writes it.

    If settings are `requested`, the first write creates the file where there is none. The first
    write to a store of an older format upgrades it.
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

    @classmethod
    def to_copy_from(cls, path: StrPath) -> "Database":
        """Return a store that is only read once, and so is not worth upgrading."""
        database = cls(path)
        database.snapshot.may_advise = False
        return database

    def __reduce__(self) -> tuple[Any, ...]:
        return Database, (self.path, self.requested)

    @property
    def exists(self) -> bool:
        return exists(self.path)

    def verify(self) -> int:
        """Return the store's format, or raise an error unless it has the requested settings."""
        may_advise, self.snapshot.may_advise = self.snapshot.may_advise, False  # a write may follow
        with self.snapshot() as snapshot:
            settings, version = snapshot.settings, snapshot.file_format
            self.snapshot.may_advise = may_advise
        if self.requested:
            asked, _ = self.requested.over(settings)
            require_same(settings, self.path, asked, "this call asks for", _HOW_TO_CHANGE_SETTINGS)
            require(
                asked.keeps_wording == settings.keeps_wording,
                f"{self.path} was created {'without' if settings.keeps_wording else 'with'} "
                f"{option('tokens_only', True)}; {_HOW_TO_CHANGE_SETTINGS}",
            )
        return version

    def empty_log(self) -> None:
        """Empty the write-ahead log, if a reader that has now finished made it grow."""
        if self._writer:
            self._writer.empty_log()

    def close(self) -> None:
        if self._writer:
            self._writer.close()
        self.snapshot.closed = True
        self.snapshot.close_idle()

    @contextmanager
    def transaction(
        self, plan: Plan, defaults: RequestedSettings | None = None
    ) -> Iterator[Transaction]:
        """Wait for the writers' lock, and yield a transaction.

        It commits unless the block raises or the plan is a dry run. If the store has to be created,
        `defaults` supply the settings that were not requested.
        """
        self.snapshot.require_open()
        if not self.requested:
            require_file(self.path)
        self.snapshot.may_advise = False
        if plan.dry_run and not self._can_undo_unseen():
            with translate_errors(self.path), closing(Connection(None, "rw")) as copy:
                if self.requested and not self.exists:
                    yield self._begin_new_store(copy, plan, defaults)
                else:
                    self.verify()
                    yield from self._change(copy, plan, is_copy=True)
            return
        with writers_turn(self.path), translate_errors(self.path):
            is_new = self.requested and not self.exists
            yield from self._create(plan, defaults) if is_new else self._write(plan)

    def _can_undo_unseen(self) -> bool:
        """Return whether a write that is rolled back would leave the store's file untouched.

        That takes a write-ahead log, which a backup lacks.
        """
        if not (self.exists and may_write(self.path)):
            return False
        with self.snapshot() as snapshot:
            return snapshot.is_live

    def _begin_new_store(
        self, connection: Connection, plan: Plan, defaults: RequestedSettings | None
    ) -> Transaction:
        """Lay out a store in an empty private file, and return the transaction that does so."""
        assert self.requested
        base, inherited = (defaults or RequestedSettings()).over(Settings())
        settings, vocabulary = self.requested.over(base)
        connection.driver.executescript(f"{_NEW_FILE}; {_BEGIN_PRIVATELY}")
        lay_out(connection, settings, vocabulary or inherited)
        if unreadable := tokenizer_of(settings).unreadable(vocabulary or ()):
            warn(unreadable_warning("the vocabulary", unreadable))
        order_is_open = self.requested.order is None and defaults is None
        return Transaction(connection, settings, None, plan, order_is_open)

    def _create(self, plan: Plan, defaults: RequestedSettings | None) -> Iterator[Transaction]:
        """Yield a transaction on a new draft file, which gets the store's name at the end."""
        draft = self.path + DRAFT
        try:
            discard(*own_files(draft))  # left by a writer that was killed
            with drafting(draft, self.path), closing(Connection(draft, "rw")) as connection:
                transaction = self._begin_new_store(connection, plan, defaults)
                transaction.draft = draft
                yield from _logged(transaction)
                create_views(connection, transaction.settings.order)  # which is settled only now
                connection.driver.commit()
                connection.driver.execute("PRAGMA journal_mode = WAL").fetchall()
                discard(self.path + "-wal", self.path + "-shm")  # a stale log would corrupt it
        except OSError as error:
            raise StoreError(f"cannot create {self.path}: {error}") from error
        self.verify()  # reading creates the side files, which other users' queries need

    def _write(self, plan: Plan) -> Iterator[Transaction]:
        """Yield a transaction on the existing store, and commit it."""
        version = self.verify()
        if not os.access(self.path, os.W_OK):
            raise StoreError(f"cannot write {self.path}: permission denied")
        self._writer = self._writer or Writer(self.path)  # the writers' lock excludes other threads
        if os.path.exists(self.path + "-wal"):
            with self._writer.writing(plan) as connection:
                yield from self._change(connection, plan, is_copy=False)
        else:  # giving a backup a log changes its file, so that waits until the write has succeeded
            with closing(Connection(None, "rw")) as copy:
                yield from self._change(copy, plan, is_copy=True)
                if copy.driver.total_changes and not plan.dry_run:
                    copy.driver.commit()
                    self._writer.overwrite(copy)
        if version < FORMAT_VERSION and plan.action != "upgrade" and not plan.dry_run:
            warn(
                f"upgraded {self.path} from format {version} to {FORMAT_VERSION}, which earlier "
                "releases can't open"
            )

    def _change(self, connection: Connection, plan: Plan, is_copy: bool) -> Iterator[Transaction]:
        """Yield a transaction, which the caller commits.

        The connection is either the store's, in a transaction, or that of an empty nameless file.
        """
        with self.snapshot() as before:
            if is_copy:
                before.driver.backup(connection.driver)
                connection.driver.executescript(_BEGIN_PRIVATELY)
            transaction = Transaction(connection, before.settings, before, plan)
            if before.is_outdated:
                upgrade(transaction, bool(self.requested and self.requested.tokens_only))
            yield from _logged(transaction)
        if plan.dry_run:
            connection.driver.rollback()


def _logged(transaction: Transaction) -> Iterator[Transaction]:
    """Yield a transaction, and finish it as a new revision if any row has changed meanwhile."""
    connection = transaction.connection
    changes = connection.driver.total_changes
    yield transaction
    if connection.driver.total_changes > changes and not transaction.plan.dry_run:
        update_constants(connection, transaction.settings.order, transaction.plan.only_adds)
        write_entry(connection.driver, transaction.plan)


def upgrade(transaction: Transaction, tokens_only: bool) -> None:
    """Migrate a store as part of a write, and log that as a revision of its own.

    `tokens_only` counts only if the write's action is `upgrade`. Any other keeps no more of the
    text than the store did.
    """
    from ngramdb.db.migrating import migrate

    before, connection = transaction.before, transaction.connection
    assert before
    if is_misbuilt(before):
        raise DamageError(f"{before.path} has malformed pages, so nothing was written: {MISBUILT}")
    is_asked = transaction.plan.action == "upgrade"
    tokens_only = tokens_only or not is_asked
    transaction.settings = migrate(connection, before.path, before.file_format, tokens_only)
    update_constants(connection, transaction.settings.order)
    WithheldTables(transaction).copy_samples(before)
    entry = transaction.plan if is_asked else Plan("upgrade")
    if not connection.driver.execute("SELECT 1 FROM _log LIMIT 1").fetchall():
        sources = entries(transaction)  # a new log starts with all that the store holds
        entry.changes = {(each.name, each.model): "added" for each in sources}
        entry.documents_added = sum(each.documents for each in sources)
        entry.words_added = sum({each.text: each.words for each in sources}.values())
    write_entry(connection.driver, entry)


def is_misbuilt(snapshot: Snapshot) -> bool:
    """Return whether an earlier release wrote counts over bytes or pages that SQLite reserves.

    Reserved bytes show in every table of counts, so the smallest will do.
    """
    if not snapshot.is_outdated:
        return False
    (auto_vacuum,) = snapshot.driver.execute("PRAGMA auto_vacuum").fetchone()
    # Only the first row has the faults of pages, and SQLite 3.37 would raise after it.
    query = "SELECT * FROM pragma_quick_check(?, 'main') LIMIT 1"
    faults = snapshot.driver.execute(query, [None if auto_vacuum else "_grams_1"]).fetchall()
    return bool(re.search(r"out of range|off end of page|ptr ?map", str(faults)))


def store_guard(database: Database) -> Guard:
    """Return a guard that refuses the store's file, its side files and the files of its sources."""

    def guard(path: str) -> str | None:
        if reason := none_of(database.own_files, "the store itself")(path):
            return reason
        with database.snapshot() as snapshot:
            is_source = _is_source(snapshot, path)
        return "one of the store's sources, and would be overwritten" if is_source else None

    return guard


def _is_source(snapshot: Snapshot, path: str) -> bool:
    """Return whether a file is one of the store's sources, by its name, origin, inode or bytes."""
    if entries(snapshot, path_text(path), prefix=False):
        return True
    if not os.path.exists(path) or is_database(path):
        return False
    cursor = snapshot.driver.execute("SELECT name, origin, fingerprint FROM _sources")
    rows = checked_rows(cursor, "a source's record", str, str | None, str)
    if origin_of(path) in {origin for _, origin, _ in rows}:
        return True
    if identities([path]) & identities(name for name, _, _ in rows if os.path.isabs(name)):
        return True
    # A source that has a name of its own, and no origin on record, is known only by its bytes.
    known = {mark for name, origin, mark in rows if mark and not (origin or os.path.exists(name))}
    file = InputFile(path, None, format_of(split_extension(path)[1]), os.path.getsize(path))
    return bool(known) and fingerprint(file, ReadOptions()) in known
