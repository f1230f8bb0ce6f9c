"""Reporting progress, from any thread."""

import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import islice
from typing import Any

from ngramdb._util.deadline import check_deadline
from ngramdb._util.threads import Item
from ngramdb.results import Progress, ProgressCallback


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
