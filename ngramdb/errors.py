"""The exceptions that a user can cause or fix, and the wording of errors and warnings.

`option` leaves a mark in a message. Python callers see `encoding="latin-1"` in its place, and the
command line respells the same mark as `--encoding latin-1`.
"""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

Spelling = Callable[[str, str | None], str]  # writes an option, given its name and any value

FLAG = "True"  # the value of an option that is only switched on

# Unicode sets these characters aside for a program's internal use.
_OPEN, _VALUE, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_MARK = re.compile(f"{_OPEN}(\\w+)(?:{_VALUE}([^{_CLOSE}]*))?{_CLOSE}")

_held: ContextVar[list[str] | None] = ContextVar("held_warnings", default=None)


def option(name: str, value: object = None) -> str:
    """Return a mark that stands for an option in a message, given its Python name and any value."""
    return f"{_OPEN}{name}{_CLOSE}" if value is None else f"{_OPEN}{name}{_VALUE}{value}{_CLOSE}"


def as_keyword(name: str, value: str | None) -> str:
    """Return an option as a Python caller would type it, such as `encoding="latin-1"`."""
    if value is None:
        return f"{name}="
    return f"{name}={value}" if value == FLAG or value.isdigit() else f'{name}="{value}"'


def spelled(template: str, spelling: Spelling = as_keyword) -> str:
    """Return a message with each mark of `option` replaced by what `spelling` makes of it."""
    return _MARK.sub(lambda mark: spelling(mark[1], mark[2]), template)


def warn(template: str) -> None:
    """Log a warning, with the `template` on its record so that a handler can respell options."""
    if (held := _held.get()) is not None:
        held.append(template)
    else:
        logging.getLogger("ngramdb").warning("%s", spelled(template), extra={"template": template})


@contextmanager
def holding_warnings() -> Iterator[list[str]]:
    """Yield a list that gets this thread's warnings in place of the log, to pass on elsewhere."""
    held: list[str] = []
    previous = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(previous)


def few(names: Sequence[str], limit: int = 5) -> str:
    """Return the first `limit` names joined by commas, and then how many more there are."""
    listed = ", ".join(names[:limit])
    return listed if len(names) <= limit else f"{listed} and {len(names) - limit} more"


class NgramDBError(Exception):
    """The base class of all errors that ngramdb raises."""

    def __init__(self, template: str = "", *details: object) -> None:
        super().__init__(spelled(str(template)), *details)
        self.template = str(template)  # the message, with the marks of `option`


class StoreError(NgramDBError):
    """Raised when a store is missing, is no store, has another format, or can't be written."""


class DamageError(StoreError):
    """Raised when a store's file is damaged. It is a kind of `StoreError`."""


class InputError(NgramDBError):
    """Raised when a file or string can't be read as text, a table or counts."""


class ParameterError(NgramDBError, ValueError):
    """Raised when an argument is out of range, or contradicts another or the store's settings."""


class ModelError(NgramDBError):
    """Raised when a model is missing or empty, or can't do what was asked."""


class SourceError(NgramDBError):
    """Raised when a source is unknown, or has changed since it was ingested."""


class QueryError(NgramDBError):
    """Raised when an SQL query is invalid or tries to write."""


def require(condition: object, message: str) -> None:
    """Raise a ParameterError unless the condition holds."""
    if not condition:
        raise ParameterError(message)
