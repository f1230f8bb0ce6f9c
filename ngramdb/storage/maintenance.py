"""Backups and format upgrades."""

import os
import stat
from contextlib import closing
from dataclasses import replace

from ngramdb._util.outfiles import output_path
from ngramdb.errors import StoreError
from ngramdb.results import Upgrade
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
from ngramdb.storage.requested import RequestedSettings
from ngramdb.storage.sqlite_errors import translate_errors
from ngramdb.storage.writing.lock import writers_turn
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


def upgrade(path: str, tokens_only: bool) -> Upgrade:
    """Run the migrations that a store lacks in one transaction, and return both format versions."""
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
                _migrate(connection, path, tokens_only)
    if tokens_only:
        with closing(Database(path, RequestedSettings(tokens_only=True))) as database:
            database.verify()
    return Upgrade(before, schema.FORMAT_VERSION)


def _migrate(connection: Connection, path: str, tokens_only: bool) -> None:
    """Bring a store to the latest format, and raise its revision."""
    version = format_version(connection, path)  # another process may have been quicker
    clash = "SELECT type FROM sqlite_master WHERE name = 'documents' COLLATE NOCASE"
    if version < 3 and (found := connection.driver.execute(clash).fetchone()):
        raise StoreError(
            f"{path} has a {found[0]} of your own called documents, which is the name of a view in "
            "format 3; rename it in the sqlite3 shell, and upgrade again"
        )
    migrate(connection, version)
    connection.driver.execute("UPDATE _settings SET revision = revision + 1")
    if tokens_only and version < 3:
        settings, _ = read_settings(connection, path)
        (revision,) = connection.driver.execute("SELECT revision FROM _settings").fetchone()
        write_settings(connection, replace(settings, tokens_only=True), revision)
