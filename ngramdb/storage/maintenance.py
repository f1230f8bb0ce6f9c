"""Backups, compacting and format upgrades."""

import os
import stat
from contextlib import closing
from dataclasses import replace

from ngramdb._util.drafts import discard
from ngramdb._util.open_stores import DRAFT, own_files
from ngramdb._util.outfiles import output_path
from ngramdb.errors import StoreError
from ngramdb.results import Compaction, Upgrade
from ngramdb.settings import StrPath
from ngramdb.storage.connection import Connection
from ngramdb.storage.database import Database
from ngramdb.storage.guard import store_guard
from ngramdb.storage.interrupts import allow_interrupts
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.format import (
    format_version,
    migrate,
    read_settings,
    require_file,
    write_settings,
)
from ngramdb.storage.lookup.sources import entries
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.seal import seal
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.lock import writers_turn
from ngramdb.storage.writing.log import Plan, forget_removed_names
from ngramdb.storage.writing.transaction import Transaction
from ngramdb.storage.writing.writer import Writer


def backup(database: Database, out: StrPath) -> None:
    """Write a consistent copy of the store to `out`.

    The copy is in rollback mode, so it needs no side files.
    """
    database.verify()
    # The copy holds the same text, so no more users may read it.
    most_open = stat.S_IMODE(os.stat(database.path).st_mode) | stat.S_IWUSR
    with (
        output_path(out, store_guard(database), most_open=most_open) as draft,
        database.snapshot() as snapshot,
        translate_errors(os.fspath(out)),
    ):
        snapshot.driver.rollback()  # VACUUM takes a snapshot of its own
        allow_interrupts(snapshot.driver)
        snapshot.driver.execute("VACUUM INTO CAST(? AS TEXT)", [os.fsencode(draft)])
        seal(draft)


def compact(database: Database, note: str | None) -> Compaction:
    """Clear a store of every trace of what was removed, and return its size before and after."""
    path = database.path
    require_file(path)
    before = os.path.getsize(path)
    with database.transaction(Plan("compact", note)) as transaction:
        if transaction.format_version > 2:
            forget_removed_names(transaction.connection.driver)
            transaction.touch()
    with writers_turn(path), translate_errors(path), closing(Writer(path)) as writer:
        discard(*own_files(path + DRAFT))
        writer.vacuum()
        return Compaction(before, os.path.getsize(path))


def upgrade(path: str, tokens_only: bool, note: str | None) -> Upgrade:
    """Run the migrations that a store lacks in one transaction, and return both format versions."""
    plan = Plan("upgrade", note)
    require_file(path)
    with translate_errors(path):
        with closing(Connection(path, "ro")) as connection:
            before = format_version(connection, path)
        if before < schema.FORMAT_VERSION:
            with (
                writers_turn(path),
                closing(Writer(path)) as writer,
                writer.writing() as connection,
            ):
                _migrate(connection, path, tokens_only, plan)
    if tokens_only:
        with closing(Database(path, RequestedSettings(tokens_only=True))) as database:
            database.verify()
    return Upgrade(before, schema.FORMAT_VERSION)


def _migrate(connection: Connection, path: str, tokens_only: bool, plan: Plan) -> None:
    """Bring a store to the latest format. Its log starts with all that it holds, as added."""
    version, execute = format_version(connection, path), connection.driver.execute
    if version == schema.FORMAT_VERSION:  # another process was quicker
        return
    clash = "SELECT type, name FROM sqlite_master WHERE lower(name) IN ('documents', 'log')"
    if found := execute(clash).fetchone():
        raise StoreError(
            f"{path} has a {found[0]} of your own called {found[1]}, which is the name of a view "
            "in format 3; rename it in the sqlite3 shell, and upgrade again"
        )
    migrate(connection, version)
    settings, _ = read_settings(connection, path)
    (revision,) = execute("SELECT revision + 1 FROM _settings").fetchone()
    if tokens_only:
        write_settings(connection, replace(settings, tokens_only=True))
    transaction = Transaction(connection, settings, None, plan, order_is_open=False)
    sources = entries(transaction)
    plan.changes = {(each.name, each.model): "added" for each in sources}
    plan.words_added = sum({each.text: each.words for each in sources}.values())
    transaction.log(revision)
