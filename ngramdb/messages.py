"""The wording of errors and warnings, which name an option as their reader would type it.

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
