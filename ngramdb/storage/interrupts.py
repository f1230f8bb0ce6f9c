"""Letting a signal or a deadline stop a long statement. Python sees them only as it runs code."""

import sqlite3
import threading
from collections.abc import Iterator

from ngramdb._util.deadline import check_deadline

_STEPS_BETWEEN_CHECKS = 10_000

_caught = threading.local()


def allow_interrupts(driver: sqlite3.Connection) -> None:
    """Have SQLite call into Python now and then."""
    watcher = _watch()
    next(watcher)
    driver.set_progress_handler(watcher.__next__, _STEPS_BETWEEN_CHECKS)


def interruption() -> BaseException:
    """What stopped this thread's statement. The driver reports only SQLITE_INTERRUPT."""
    error: BaseException = vars(_caught).pop("error", None) or KeyboardInterrupt()
    return error


def _watch() -> Iterator[bool]:
    """A generator resumes inside its `try`. A function would be interrupted before reaching it."""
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
