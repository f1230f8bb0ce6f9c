"""Bringing a store of an older format to the latest: in its file, or only for one connection.

SQLAlchemy is slow to import, so this module is imported only for such a store.
"""

import os
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from alembic.script import Script, ScriptDirectory

from ngramdb.db import schema
from ngramdb.db.connection import Connection, error_name
from ngramdb.db.damage import damaged
from ngramdb.db.format import create_views, read_settings, write_settings
from ngramdb.db.models import update_constants
from ngramdb.db.tables import engine_over
from ngramdb.errors import StoreError
from ngramdb.settings import Settings

_FIRST_WITH_WORDING = 3
# The tables whose rows a migration reads or changes. None grows with the amount of text.
_MIGRATED = (
    "_settings",
    "_tokenizer",
    "_models",
    "_texts",
    "_sources",
    "_parameters",
    "_withheld",
    "_log",
)

_running = threading.Lock()  # Alembic's `op` is global


def migrate(connection: Connection, path: str, version: int, tokens_only: bool) -> Settings:
    """Migrate a store in the caller's transaction, and return its settings.

    `tokens_only` becomes the setting of one whose format could keep no wording.
    """
    try:
        run_migrations(connection.driver, version, schema.FORMAT_VERSION)
        settings = read_settings(connection, path)
        create_views(connection, settings.order)
    except sqlite3.OperationalError as error:
        if "already exists" not in str(error):
            raise
        raise StoreError(
            f"{path} can't be upgraded, since your own {error}, and the latest format needs that "
            "name; rename it in the sqlite3 shell"
        ) from error
    if tokens_only and version < _FIRST_WITH_WORDING:
        write_settings(connection, settings := replace(settings, tokens_only=True))
    return settings


@dataclass(frozen=True)
class Overlay:
    """The tables and views that migrating a store would add or change, with their rows.

    As temporary ones they hide the file's, so that a connection sees the latest format. That
    leaves the file alone, and copies none of its counts or text.
    """

    definitions: list[str]
    rows: dict[str, list[Any]]
    order: int

    @staticmethod
    def of(store: Connection, path: str, version: int) -> "Overlay":
        """Migrate a nameless copy of a store's small tables, and return what that changed."""
        with closing(Connection(None, "rw")) as scratch:
            copy = scratch.driver
            copy.execute("BEGIN")
            run_migrations(copy, 0, version)
            old = _objects(copy)
            try:
                for table in filter(old.__contains__, _MIGRATED):
                    _insert(copy, table, store.driver.execute(f"SELECT * FROM main.{table}"))
            except sqlite3.DatabaseError as error:
                if not error_name(error).startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT")):
                    raise
                raise damaged(f"the tables of {path} don't fit its format ({error})") from error
            settings = migrate(scratch, path, version, tokens_only=True)
            new, users_own = _objects(copy), _objects(store.driver).keys() - old.keys()
            changed = [name for name in new if new[name] != old.get(name) and name not in users_own]
            tables = [name for name in changed if new[name][0].startswith("CREATE TABLE")]
            return Overlay(
                [sql for name, (sql, table) in new.items() if name in changed or table in tables],
                {table: copy.execute(f"SELECT * FROM {table}").fetchall() for table in tables},
                settings.order,
            )

    def lay_over(self, connection: Connection) -> None:
        """Create the temporary tables and views in a connection that has none."""
        for sql in self.definitions:
            is_index = "INDEX" in sql.split()[1:3]  # which follows its table
            connection.driver.execute(sql if is_index else sql.replace("CREATE", "CREATE TEMP", 1))
        for table, rows in self.rows.items():
            _insert(connection.driver, table, rows)
        update_constants(connection, self.order)


def _objects(driver: sqlite3.Connection) -> dict[str, tuple[str, str]]:
    """Return the definition of each table, index and view, and its table, in order of creation."""
    query = "SELECT lower(name), sql, tbl_name FROM main.sqlite_master WHERE sql > ''"
    return {name: (sql, table) for name, sql, table in driver.execute(query)}


def _insert(driver: sqlite3.Connection, table: str, rows: Any) -> None:
    if rows := list(rows):
        driver.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", rows)


def run_migrations(driver: sqlite3.Connection, version: int, target: int) -> None:
    """Run the migrations after one format version up to another, in the caller's transaction."""
    engine = engine_over(lambda: driver, sa.StaticPool)
    try:
        with (
            _running,
            engine.connect() as core,
            Operations.context(MigrationContext.configure(core)),
        ):
            for script in _scripts():
                if version < int(script.revision) <= target:  # a migration's id is its version
                    script.module.upgrade()
                    driver.execute(f"PRAGMA user_version = {int(script.revision)}")
    except sa.exc.DBAPIError as error:
        raise error.orig or error from None


@cache
def _scripts() -> list[Script]:
    """Return the migrations, from the first format's on."""
    package = resources.files("ngramdb.migrations") / "__init__.py"
    return list(ScriptDirectory(os.path.dirname(str(package))).walk_revisions())[::-1]
