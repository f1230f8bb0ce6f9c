"""Connections to a store's file, and SQLite's errors in a user's terms."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from ngramdb.errors import DamageError, StoreError

Result = TypeVar("Result")

LOCK, DRAFT = "-ngramdb-lock", "-ngramdb-draft"  # these get deleted, so no user may have them

_PATIENCE_SECONDS = 30
_PASSING_ERRORS = ("SQLITE_BUSY", "SQLITE_READONLY_RECOVERY", "SQLITE_READONLY_CANTINIT")


class Connection:
    """One connection, as SQLAlchemy Core sees it and as the driver does, for bulk statements.

    Transactions are begun and ended by hand, on the driver.
    """

    def __init__(self, path: str, mode: str) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}; ngramdb needs 3.37 or later"
            )
        self.driver = sqlite3.connect(
            f"{Path(path).as_uri()}?mode={mode}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            timeout=0.05,  # signals wait while SQLite does, so `patiently` does the waiting
            cached_statements=48,  # a bulk statement takes megabytes
        )
        self.driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)  # as in most builds
        self.driver.execute("PRAGMA trusted_schema = OFF")
        engine = sa.create_engine("sqlite://", creator=lambda: self.driver, poolclass=sa.NullPool)
        self.core = engine.connect()

    def close(self) -> None:
        self.core.close()

    def allow_interrupts(self) -> None:
        """Let Ctrl-C stop a long statement: Python handles signals only while it runs code."""
        self.driver.set_progress_handler(lambda: None, 100_000)


def patiently(action: Callable[[], Result]) -> Result:
    """Retry while another connection recovers the log or holds the file."""
    deadline = None
    while True:
        try:
            return action()
        except sqlite3.OperationalError as error:
            deadline = deadline or time.monotonic() + _PATIENCE_SECONDS
            if not error_name(error).startswith(_PASSING_ERRORS) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def own_files(path: str) -> list[str]:
    return [path + suffix for suffix in ("", "-wal", "-shm", "-journal", LOCK, DRAFT)]


def exists(path: str) -> bool:
    """An empty file, as `mktemp` leaves one, is no store yet."""
    return os.path.exists(path) and (os.path.isdir(path) or os.path.getsize(path) > 0)


def error_name(error: BaseException) -> str:
    return getattr(error, "sqlite_errorname", "")


DATABASE_ERRORS = (sqlite3.Error, sa.exc.DBAPIError)


@contextmanager
def explaining(path: str) -> Iterator[None]:
    try:
        yield
    except DATABASE_ERRORS as error:
        raise explained(error, path) from error


def explained(failure: BaseException, path: str) -> BaseException:
    error = getattr(failure, "orig", failure)
    name = error_name(error)
    if name == "SQLITE_INTERRUPT":
        return KeyboardInterrupt()
    if name == "SQLITE_NOTADB":
        return foreign(path)
    if name.startswith("SQLITE_CORRUPT"):
        return DamageError(f"{path} is damaged or truncated ({error}); restore it from a backup")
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
    return StoreError(f"{path}: {error}; run check on the store")


def foreign(path: str) -> StoreError:
    return StoreError(f"{path} is not an ngramdb store; the store's path comes before any text's")
