"""Watching a long call: reporting its progress, and stopping it at a time limit."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Any

from ngramdb._util.threads import Item
from ngramdb.results import Progress, ProgressCallback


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


class ProgressMeter:
    """A count of the work done in one stage of a job, which is reported to a callback.

    It is also how a worker thread learns that the job has been cancelled.
    """

    def __init__(
        self, callback: ProgressCallback | None, stage: str, total: int | None, unit: str
    ) -> None:
        self._callback = callback
        self._stage, self._total, self._unit = stage, total, unit
        self._lock = threading.Lock()
        self._stopped = False
        self.done = 0
        self.advance(0)

    def advance(self, amount: int) -> None:
        """Add to the work done and report it, or raise if the job is stopped or out of time."""
        check_deadline()
        if self._stopped:
            raise CancelledError
        with self._lock:
            self.done += amount
            if self._callback:
                self._callback(Progress(self._stage, self.done, self._total, self._unit))

    def counting(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield some items, and count them as work done, a thousand at a time."""
        rest = iter(items)
        while some := list(islice(rest, 1000)):
            yield from some
            self.advance(len(some))

    def expect(self, amount: int) -> None:
        """Revise the total, given that about `amount` of work is left."""
        self._total = self.done + amount

    def stop(self) -> None:
        """Make every later `advance` raise CancelledError, in whichever thread calls it."""
        self._stopped = True

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the meter without its callback, so that it is silent in another process."""
        return ProgressMeter, (None, self._stage, self._total, self._unit)
