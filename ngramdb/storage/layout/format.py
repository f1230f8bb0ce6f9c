"""Laying out a new store, and recognising an existing one."""

import os

import sqlalchemy as sa

from ngramdb.errors import DamageError, StoreError
from ngramdb.settings import Settings
from ngramdb.storage.connection import Connection, exists, foreign, patiently
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.views import view_definitions
from ngramdb.tokens.symbols import RESERVED


def lay_out(connection: Connection, settings: Settings, vocabulary: frozenset[str] | None) -> None:
    connection.driver.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    connection.driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
    schema.metadata.create_all(connection.core, checkfirst=False)
    for definition in view_definitions():
        connection.driver.execute(definition)
    connection.core.execute(
        sa.insert(schema.settings).values(
            max_order=settings.order,
            tokenizer=settings.tokenizer,
            lowercase=int(settings.lowercase),
            vocab_sha256=settings.vocab_sha256,
            revision=0,
        )
    )
    tokens = enumerate([*RESERVED, *sorted(vocabulary or ())], 1)
    connection.driver.executemany("INSERT INTO _tokens VALUES (?, ?)", tokens)


def require_file(path: str) -> None:
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder, not a store; the store's path comes first")
    if not exists(path):
        raise StoreError(f"there is no store at {path}; check the path, or create one with ingest")


def format_version(connection: Connection, path: str) -> int:
    """The version of a store that this release can open or upgrade, and that runs nothing."""
    execute = connection.driver.execute
    if patiently(lambda: execute("PRAGMA application_id").fetchone())[0] != schema.APPLICATION_ID:
        raise foreign(path)
    version: int = execute("PRAGMA user_version").fetchone()[0]
    if version > schema.FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, which is newer than this ngramdb's "
            f"({schema.FORMAT_VERSION}); install a newer ngramdb"
        )
    if trigger := execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchone():
        raise StoreError(
            f"{path} holds the trigger {trigger[0]!r}, which ngramdb did not write and will not "
            "run; drop it in the sqlite3 shell"
        )
    return version


def read_settings(connection: Connection, path: str) -> Settings:
    """The settings of a store in the present format."""
    version = format_version(connection, path)
    if version < schema.FORMAT_VERSION:
        raise StoreError(f"{path} has the older format {version}; run upgrade on it")
    tables = connection.driver.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    )
    if missing := schema.metadata.tables.keys() - {name for (name,) in tables}:
        raise DamageError(f"{path} lacks its table {min(missing)}; restore it from a backup")
    row = connection.core.execute(sa.select(schema.settings)).first()
    if row is None:
        raise DamageError(f"{path} has lost its settings; restore it from a backup")
    return Settings(row.max_order, row.tokenizer, bool(row.lowercase), row.vocab_sha256)
