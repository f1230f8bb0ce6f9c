"""A time limit for the calls that one thread makes. Long loops and SQL statements check it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Like KeyboardInterrupt, it passes through code that handles errors."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Within this block, `check_deadline` fails once the time is up."""
    earlier = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(earlier)


def seconds_left() -> float | None:
    """None if there is no limit."""
    deadline = _deadline.get()
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0)


def check_deadline() -> None:
    """Raise `OutOfTime` if it has passed."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime
