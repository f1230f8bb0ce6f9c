"""Support for stopping a long SQL statement on a signal or a deadline.

Python notices either only while it runs code, so SQLite has to call back into it.
"""

import sqlite3
import threading
from collections.abc import Iterator

from ngramdb._util.deadline import check_deadline

_STEPS_BETWEEN_CHECKS = 10_000

_caught = threading.local()


def allow_interrupts(driver: sqlite3.Connection) -> None:
    """Let a signal or a deadline stop this connection's statements, through a progress handler."""
    watcher = _watch()
    next(watcher)
    driver.set_progress_handler(watcher.__next__, _STEPS_BETWEEN_CHECKS)


def interruption() -> BaseException:
    """Return the exception that stopped this thread's statement, and forget it.

    The driver itself reports only SQLITE_INTERRUPT.
    """
    error: BaseException = vars(_caught).pop("error", None) or KeyboardInterrupt()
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
