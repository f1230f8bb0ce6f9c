"""Connections to a store's file: retries while it is busy, and stopping a long statement."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import quote

from ngramdb._util.progress import check_deadline
from ngramdb.errors import StoreError

Answer = TypeVar("Answer")

_PATIENCE_SECONDS = 30
_PASSING_ERRORS = ("SQLITE_BUSY", "SQLITE_READONLY_RECOVERY", "SQLITE_READONLY_CANTINIT")
_STEPS_BETWEEN_CHECKS = 10_000

_caught = threading.local()


class Connection:
    """One SQLite connection, whose transactions are begun and ended by hand on its `driver`.

    Without a path, it is to a temporary database that has no name.
    """

    def __init__(self, path: str | None, mode: str) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise StoreError(
                f"this Python has SQLite {sqlite3.sqlite_version}; ngramdb needs 3.37 or later"
            )
        self.driver = sqlite3.connect(
            "" if path is None else f"{file_uri(path)}?mode={mode}",
            uri=True,
            isolation_level=None,
            check_same_thread=False,
            timeout=0.05,  # signals wait while SQLite does, so `retry_while_busy` does the waiting
            cached_statements=48,  # a bulk statement takes megabytes
        )
        self.driver.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)  # as in most builds
        # Earlier versions would refuse JSON functions in a user's view or index. Every function
        # that a connection has is harmless, but for those that SQLite bars from a schema anyway.
        if sqlite3.sqlite_version_info >= (3, 42):
            self.driver.execute("PRAGMA trusted_schema = OFF")
        self.closed = False

    def close(self) -> None:
        self.closed = True
        self.driver.close()


def file_uri(path: str, separator: str = os.sep) -> str:
    """Return the `file:` URI of an absolute path.

    SQLite takes no host in a URI, so a UNC path's server goes in the URI's path.
    """
    slashed = path.replace(separator, "/")
    return "file://" + quote(os.fsencode(slashed if slashed.startswith("/") else f"/{slashed}"))


def error_name(error: BaseException) -> str:
    """Return SQLite's name for an error, such as SQLITE_BUSY, or "" if it has none."""
    return getattr(error, "sqlite_errorname", "")


def retry_while_busy(action: Callable[[], Answer], seconds: float = _PATIENCE_SECONDS) -> Answer:
    """Call `action`, retrying for up to `seconds` while the file is locked or being recovered."""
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
    """Return whether anything is at a path, other than an empty file such as `mktemp` leaves."""
    return os.path.exists(path) and (os.path.isdir(path) or os.path.getsize(path) > 0)


def may_write(path: str) -> bool:
    """Return whether this user may write a store, and create side files beside it."""
    return os.access(path, os.W_OK) and os.access(os.path.dirname(path), os.W_OK)


def allow_interrupts(driver: sqlite3.Connection) -> None:
    """Let a signal or a deadline stop this connection's statements.

    Python notices either only while it runs code, so SQLite has to call back into it.
    """
    watcher = _watch()
    next(watcher)
    driver.set_progress_handler(watcher.__next__, _STEPS_BETWEEN_CHECKS)


def interruption() -> BaseException | None:
    """Return any exception that stopped this thread's statement, and forget it.

    The driver itself reports only SQLITE_INTERRUPT.
    """
    error: BaseException | None = vars(_caught).pop("error", None)
    return error


def _watch() -> Iterator[bool]:
    """Yield False to let a statement go on, or True to stop it once an exception was caught.

    This is a generator because it resumes inside its `try`. A function would be interrupted before
    it reached its own.
    """
    while True:
        try:
            while True:
                yield False
                check_deadline()
        except GeneratorExit:
            return
        except BaseException as error:
            _caught.error = error
        yield True
