"""Backups and format upgrades."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from importlib.resources import files

from ngramdb._util.outfiles import atomically, discard
from ngramdb.errors import require
from ngramdb.inputs.files import path_text
from ngramdb.results import Upgrade
from ngramdb.settings import StrPath
from ngramdb.storage.connection import Connection, explained, explaining
from ngramdb.storage.database import Database, writing
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.format import format_version, require_file
from ngramdb.storage.writing.ledger import entries
from ngramdb.storage.writing.lock import writers_turn


def require_other_file(database: Database, out: StrPath) -> None:
    path = os.path.realpath(out)
    require(out != "-", "the output must be a file, so that it can be written whole or not at all")
    with database.snapshot() as snapshot:
        require(
            not entries(snapshot.connection, path_text(os.path.abspath(out)), prefix=False),
            f"{os.fspath(out)} is one of the store's sources, and would be overwritten",
        )
    require(
        path not in database.own_files
        and not (os.path.exists(path) and os.path.samefile(path, database.path)),
        f"{os.fspath(out)} is the store itself; choose another path",
    )
    require(
        not os.path.exists(path + "-wal"),
        f"{os.fspath(out)} is a store with side files, which may be in use; choose another path, "
        "or delete it with its -wal and -shm files",
    )


def backup(database: Database, out: StrPath) -> None:
    """The copy is in rollback mode, so it needs no side files."""
    require_other_file(database, out)
    with atomically(out) as draft, database.snapshot() as snapshot:
        shutil.copymode(database.path, draft)  # it holds the same text
        os.chmod(draft, os.stat(draft).st_mode | stat.S_IWUSR)
        snapshot.end()  # VACUUM takes a snapshot of its own
        snapshot.connection.allow_interrupts()
        try:
            snapshot.driver.execute("VACUUM INTO CAST(? AS TEXT)", [os.fsencode(draft)])
        except sqlite3.OperationalError as error:
            raise explained(error, os.fspath(out)) from error
        finally:
            discard(draft + "-journal")


def upgrade(path: str) -> Upgrade:
    """Run the migrations that the store lacks, in one transaction."""
    require_file(path)
    with explaining(path):
        if (before := _version(path)) < schema.FORMAT_VERSION:
            with writers_turn(path), writing(path) as connection:
                migrate(connection, format_version(connection, path))
                connection.driver.execute("UPDATE _settings SET revision = revision + 1")
    return Upgrade(before, schema.FORMAT_VERSION)


def migrate(connection: Connection, version: int) -> None:
    """Bring a file from a format version to the latest. A revision's id is its version."""
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory(os.path.dirname(str(files("ngramdb.migrations") / "__init__.py")))
    with Operations.context(MigrationContext.configure(connection.core)):
        for script in reversed(list(scripts.walk_revisions())):
            if int(script.revision) > version:
                script.module.upgrade()
                connection.driver.execute(f"PRAGMA user_version = {int(script.revision)}")


def _version(path: str) -> int:
    with closing(Connection(path, "ro")) as connection:
        return format_version(connection, path)
