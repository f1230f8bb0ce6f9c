"""Functions that lay out a new store, and that recognise and read an existing one."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import astuple
from functools import lru_cache

from ngramdb.db import schema
from ngramdb.db.connection import Connection, exists, retry_while_busy
from ngramdb.db.damage import checked_row, checked_rows, checksum, damaged, not_a_store
from ngramdb.errors import DamageError, StoreError
from ngramdb.settings import Settings
from ngramdb.text import is_tokenizer
from ngramdb.text.symbols import RESERVED
from ngramdb.text.tokenizer import Examples


def lay_out(connection: Connection, settings: Settings, vocabulary: frozenset[str] | None) -> None:
    """Write the tables, settings and first tokens of a new store, in the latest format."""
    connection.driver.execute(f"PRAGMA application_id = {schema.APPLICATION_ID}")
    connection.driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
    for definition in schema.table_definitions():
        connection.driver.execute(definition)
    write_settings(connection, settings)
    if settings.tokenizer_data:
        packed = zlib.compress(settings.tokenizer_data)
        connection.driver.execute("INSERT INTO _tokenizer (data) VALUES (?)", [packed])
    tokens = enumerate([*RESERVED, *sorted(vocabulary or ())], 1)
    connection.driver.executemany("INSERT INTO _tokens VALUES (?, ?)", tokens)


def create_views(connection: Connection, order: int) -> None:
    """Create the latest format's views. They hold no data, so a migration only drops older ones."""
    for definition in schema.view_definitions(order).values():
        connection.driver.execute(definition)


def write_settings(connection: Connection, settings: Settings) -> None:
    """Write the row of settings, which keeps any revision that it had."""
    *values, _, tokens_only = astuple(settings)
    execute = connection.driver.execute
    revision = execute("DELETE FROM _settings RETURNING revision").fetchall() or [[0]]
    execute(
        "INSERT INTO _settings (max_order, tokenizer, lowercase, vocab_sha256, token_rules, "
        "tokens_only, checksum, revision) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (*values, tokens_only, _checksum(values, tokens_only), *revision[0]),
    )


def _checksum(values: Sequence[object], tokens_only: bool) -> int:
    """Return the settings' checksum. It includes `tokens_only` only where that is set."""
    return checksum(*values, True) if tokens_only else checksum(*values)


def require_file(path: str) -> None:
    """Raise StoreError unless there is a file at the path that is not empty."""
    if os.path.isdir(path):
        raise StoreError(f"{path} is a folder, not a store; the store's path comes first")
    if not exists(path):
        raise StoreError(f"there is no store at {path}; check the path, or create one with ingest")


def format_version(connection: Connection, path: str) -> int:
    """Return a store's format version.

    Raise StoreError if the file is no store, has a newer format than this release's, or holds a
    trigger that a write would run.
    """
    execute = connection.driver.execute
    (application,) = retry_while_busy(lambda: execute("PRAGMA application_id").fetchone())
    if application != schema.APPLICATION_ID:
        raise not_a_store(path)
    version: int = execute("PRAGMA user_version").fetchone()[0]
    if version < 1:
        raise damaged(f"{path} has the format {version}, which no release wrote")
    if version > schema.FORMAT_VERSION:
        raise StoreError(
            f"{path} has format {version}, which is newer than this ngramdb's "
            f"({schema.FORMAT_VERSION}); install a newer ngramdb"
        )
    try:
        trigger = execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchone()
    except UnicodeDecodeError:  # SQLite's complaint quotes the bytes that it can't parse
        raise damaged(f"the schema of {path} can't be read") from None
    if trigger:
        raise StoreError(
            f"{path} holds the trigger {trigger[0]!r}, which ngramdb did not write and will not "
            "run; drop it in the sqlite3 shell"
        )
    return version


def read_settings(connection: Connection, path: str) -> Settings:
    """Return a store's settings, or raise StoreError if it can't be used."""
    rows = connection.driver.execute(
        "SELECT max_order, tokenizer, lowercase, vocab_sha256, token_rules, checksum, tokens_only "
        "FROM _settings"
    )
    columns = schema.ORDERS, str, int, str | None, int, int | None, range(2)
    order, tokenizer, lowercase, vocabulary, rules, recorded, tokens_only = checked_row(
        rows, f"the settings of {path}", *columns
    )
    values = order, tokenizer, bool(lowercase), vocabulary, rules
    if recorded not in (None, _checksum(values, tokens_only)):
        raise damaged(f"the settings of {path} are not those that were written")
    if not is_tokenizer(tokenizer):
        raise DamageError(
            f"{path} has the unknown tokenizer {tokenizer!r}: it is damaged, or needs a newer "
            "ngramdb"
        )
    data = b""
    if ":" in tokenizer:
        rows = connection.driver.execute("SELECT data FROM _tokenizer")
        (packed,) = checked_row(rows, "the saved tokenizer", bytes)
        data = _unpacked(packed)
    return Settings(*values, data, bool(tokens_only))


def saved_examples(connection: Connection) -> Examples | None:
    """Return how a store's subword tokenizer split the fixed lines, or None if it wasn't noted."""
    rows = connection.driver.execute("SELECT examples, library FROM _tokenizer WHERE examples > ''")
    found = checked_rows(rows, "the saved tokenizer", str, str)
    return Examples(*found[0]) if found else None


@lru_cache(4)
def _unpacked(packed: bytes) -> bytes:
    """Decompress a saved tokenizer. It is cached, since settings are read after every commit."""
    try:
        return zlib.decompress(packed)
    except zlib.error:
        raise damaged("the saved tokenizer can't be unpacked") from None
