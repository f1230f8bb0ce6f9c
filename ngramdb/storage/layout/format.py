"""Laying out a new store, and recognising an existing one."""

import os
import zlib
from dataclasses import astuple
from functools import lru_cache

from ngramdb.errors import DamageError, StoreError
from ngramdb.settings import Settings
from ngramdb.storage.connection import Connection, exists, patiently
from ngramdb.storage.damage import checksum, damaged, not_a_store
from ngramdb.storage.layout import schema
from ngramdb.storage.layout.views import view_definitions
from ngramdb.tokens.registry import is_tokenizer
from ngramdb.tokens.symbols import RESERVED


def lay_out(connection: Connection, settings: Settings, vocabulary: frozenset[str] | None) -> None:
    """Give an empty file the tables and views of the latest format."""
    connection.driver.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    connection.driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
    schema.metadata.create_all(connection.core, checkfirst=False)
    for definition in view_definitions():
        connection.driver.execute(definition)
    write_settings(connection, settings)
    if settings.tokenizer_data:
        packed = zlib.compress(settings.tokenizer_data)
        connection.driver.execute("INSERT INTO _tokenizer VALUES (?)", [packed])
    tokens = enumerate([*RESERVED, *sorted(vocabulary or ())], 1)
    connection.driver.executemany("INSERT INTO _tokens VALUES (?, ?)", tokens)


def write_settings(connection: Connection, settings: Settings) -> None:
    """Only while a store is being created."""
    *values, _ = astuple(settings)
    connection.driver.execute("DELETE FROM _settings")
    connection.driver.execute(
        "INSERT INTO _settings (max_order, tokenizer, lowercase, vocab_sha256, token_rules, "
        "checksum, revision) VALUES (?, ?, ?, ?, ?, ?, 0)",
        (*values, checksum(*values)),
    )


def require_file(path: str) -> None:
    """Refuse a path at which there is no file to open."""
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder, not a store; the store's path comes first")
    if not exists(path):
        raise StoreError(f"there is no store at {path}; check the path, or create one with ingest")


def format_version(connection: Connection, path: str) -> int:
    """The version of a store that this release can open or upgrade, and that runs nothing."""
    execute = connection.driver.execute
    if patiently(lambda: execute("PRAGMA application_id").fetchone())[0] != schema.APPLICATION_ID:
        raise not_a_store(path)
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


def read_settings(connection: Connection, path: str) -> tuple[Settings, int]:
    """The settings and format version of a store that can be used as it is."""
    version = format_version(connection, path)
    if version < schema.OLDEST_FORMAT:
        raise StoreError(f"{path} has the older format {version}; run upgrade on it")
    tables = connection.driver.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
    )
    if missing := {table.name for table in schema.tables(version)} - {name for (name,) in tables}:
        raise damaged(f"{path} lacks its table {min(missing)}")
    later = "token_rules, checksum" if version > 1 else "1, NULL"
    rows = connection.driver.execute(
        f"SELECT max_order, tokenizer, lowercase, vocab_sha256, {later} FROM _settings"
    ).fetchall()
    if len(rows) != 1:
        raise damaged(f"{path} has lost its settings")
    order, tokenizer, lowercase, vocabulary, rules, recorded = rows[0]
    values = order, tokenizer, bool(lowercase), vocabulary, rules
    if recorded not in (None, checksum(*values)) or order not in schema.ORDERS:
        raise damaged(f"the settings of {path} are not those that were written")
    if not is_tokenizer(tokenizer):
        raise DamageError(
            f"{path} has the unknown tokenizer {tokenizer!r}: it is damaged, or needs a newer "
            "ngramdb"
        )
    data = b""
    if ":" in tokenizer:
        ((packed,),) = connection.driver.execute("SELECT data FROM _tokenizer").fetchall()
        data = _unpacked(packed)
    return Settings(*values, data), version


@lru_cache(4)
def _unpacked(packed: bytes) -> bytes:
    """The settings are read again after every commit."""
    try:
        return zlib.decompress(packed)
    except zlib.error:
        raise damaged("the saved tokenizer can't be unpacked") from None
