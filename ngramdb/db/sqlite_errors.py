"""The translation of SQLite's errors into ngramdb's, which give a cause and a remedy."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from ngramdb.db.connection import Connection, error_name, interruption
from ngramdb.db.damage import not_a_store
from ngramdb.db.schema import altered_tables
from ngramdb.errors import DamageError, StoreError

_NEEDS_AN_EXTENSION = re.compile(
    r"malformed database schema \((\w+)\) - ((?:no such function|unsafe use of).*)"
)


@contextmanager
def translate_errors(path: str, connection: Connection | None = None) -> Iterator[None]:
    """Raise SQLite's errors in the block as `translated` gives them, and let others pass."""
    try:
        yield
    except sqlite3.Error as error:
        raise translated(error, path, connection) from error


def translated(
    error: BaseException, path: str, connection: Connection | None = None
) -> BaseException:
    """Return the exception to raise in place of one of SQLite's.

    A failed statement, such as one that names a missing column, may be ngramdb's own mistake. It
    counts as damage only if an open `connection` to the store shows that its tables were altered.
    """
    name = error_name(error)
    if name == "SQLITE_INTERRUPT":
        return interruption() or KeyboardInterrupt()
    if name == "SQLITE_NOTADB":
        return not_a_store(path)
    if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return StoreError(
            f"{path}: {error}; nothing was changed. The disk may be full: "
            "a write needs free space of up to the store's size"
        )
    if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
        return StoreError(
            f"{path}: {error}; check the permissions of the file, of its -wal and -shm files, "
            "and of its folder"
        )
    if name.startswith("SQLITE_BUSY"):
        return StoreError(f"{path} is locked by another program; close that and try again")
    if users_own := _NEEDS_AN_EXTENSION.match(str(error)):
        return StoreError(
            f"{path} holds {users_own[1]}, which ngramdb did not write and this SQLite can't use "
            f"({users_own[2]}); drop it with the program that made it"
        )
    # Text that is not UTF-8 is found by Python's driver, which gives the error no code.
    is_corrupt = name.startswith("SQLITE_CORRUPT") or str(error).startswith("Could not decode")
    if is_corrupt or (connection and _is_altered(connection)):
        return DamageError(f"{path} is damaged or truncated ({error}); restore it from a backup")
    return StoreError(
        f"unexpected error from SQLite on {path} ({error}); run check, and if it finds nothing, "
        "report this as a bug in ngramdb"
    )


def _is_altered(connection: Connection) -> bool:
    """Return whether a store's tables differ from its format's, or can't even be listed."""
    try:
        return bool(altered_tables(connection.driver))
    except sqlite3.Error:
        return True
