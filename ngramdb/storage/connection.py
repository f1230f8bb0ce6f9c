"""Connections to a store's file."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar
from urllib.parse import quote

import sqlalchemy as sa

from ngramdb.errors import StoreError
from ngramdb.storage.damage import error_name

Answer = TypeVar("Answer")

_PATIENCE_SECONDS = 30
_PASSING_ERRORS = ("SQLITE_BUSY", "SQLITE_READONLY_RECOVERY", "SQLITE_READONLY_CANTINIT")


class Connection:
    """One connection, as the `driver` sees it and as SQLAlchemy `core` does.

    Transactions are begun and ended by hand, on the driver. SQLAlchemy replaces some of SQLite's
    functions, so a connection for users' SQL does without it.
    """

    def __init__(self, path: str, mode: str, with_core: bool = True) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}; ngramdb needs 3.37 or later"
            )
        self.driver = sqlite3.connect(
            f"{file_uri(path)}?mode={mode}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            timeout=0.05,  # signals wait while SQLite does, so `patiently` does the waiting
            cached_statements=48,  # a bulk statement takes megabytes
        )
        self.driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)  # as in most builds
        self.driver.execute("PRAGMA trusted_schema = OFF")
        self.closed = False
        self._resources = ExitStack()
        self._resources.callback(self.driver.close)
        if with_core:
            engine = sa.create_engine(
                "sqlite://", creator=lambda: self.driver, poolclass=sa.NullPool
            )
            self.core = self._resources.enter_context(engine.connect())

    def close(self) -> None:
        self.closed = True
        self._resources.close()


def file_uri(path: str, separator: str = os.sep) -> str:
    """SQLite takes no host in a URI, so a UNC path's server goes in the path."""
    slashed = path.replace(separator, "/")
    return "file://" + quote(os.fsencode(slashed if slashed.startswith("/") else f"/{slashed}"))


def patiently(action: Callable[[], Answer], seconds: float = _PATIENCE_SECONDS) -> Answer:
    """Retry while another connection recovers the log or holds the file."""
    deadline = None
    while True:
        try:
            return action()
        except sqlite3.OperationalError as error:
            deadline = deadline or time.monotonic() + seconds
            if not error_name(error).startswith(_PASSING_ERRORS) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def exists(path: str) -> bool:
    """An empty file, as `mktemp` leaves one, is no store yet."""
    return os.path.exists(path) and (os.path.isdir(path) or os.path.getsize(path) > 0)
