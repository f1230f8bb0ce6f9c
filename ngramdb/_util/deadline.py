"""A time limit for the calls that one thread makes. Long loops and SQL statements check it."""

import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Deadline:
    """The `time.monotonic` at which some work must stop. Another thread may bring it forward."""

    at: float = math.inf


_deadline = ContextVar("deadline", default=Deadline())  # noqa: B039  # the default never changes
_allowance = ContextVar[float | None]("allowance", default=None)


class OutOfTime(BaseException):
    """The signal that the time limit has passed.

    Like KeyboardInterrupt, it is not an `Exception`, so code that handles errors lets it through.
    """


@contextmanager
def time_limit(deadline: Deadline) -> Iterator[None]:
    """Make `check_deadline` raise `OutOfTime` within this block, once a deadline has passed."""
    earlier = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(earlier)


@contextmanager
def time_allowance(seconds: float) -> Iterator[None]:
    """Give the part of a write that runs under `allotted_time` so many seconds.

    The rest has no limit, since a write that has begun is better finished.
    """
    earlier = _allowance.set(seconds)
    try:
        yield
    finally:
        _allowance.reset(earlier)


def allotted_time() -> AbstractContextManager[None]:
    """Return a block that has the time limit of `time_allowance`, if one was given."""
    seconds = _allowance.get()
    return nullcontext() if seconds is None else time_limit(Deadline(time.monotonic() + seconds))


def seconds_left() -> float | None:
    """Return the seconds left until the time limit, or None if there is no limit."""
    deadline = _deadline.get().at
    return None if deadline == math.inf else max(deadline - time.monotonic(), 0)


def check_deadline() -> None:
    """Raise `OutOfTime` if the time limit has passed."""
    if time.monotonic() > _deadline.get().at:
        raise OutOfTime
