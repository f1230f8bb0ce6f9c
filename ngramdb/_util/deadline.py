"""A time limit for the calls that one thread makes. Long loops and SQL statements check it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """The signal that the time limit has passed.

    Like KeyboardInterrupt, it is not an `Exception`, so code that handles errors lets it through.
    """


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Make `check_deadline` raise `OutOfTime` within this block, once `seconds` have passed."""
    earlier = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(earlier)


def seconds_left() -> float | None:
    """Return the seconds left until the time limit, or None if there is no limit."""
    deadline = _deadline.get()
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0)


def check_deadline() -> None:
    """Raise `OutOfTime` if the time limit has passed."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime
