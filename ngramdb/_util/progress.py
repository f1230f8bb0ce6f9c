"""Reporting progress, from any thread."""

import threading
from concurrent.futures import CancelledError
from typing import Any

from ngramdb._util.deadline import check_deadline
from ngramdb.results import Progress, ProgressCallback


class ProgressMeter:
    """Counts the work of one stage. It is also how a worker thread learns that the job is off."""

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
        check_deadline()
        if self._stopped:
            raise CancelledError
        with self._lock:
            self.done += amount
            if self._callback:
                self._callback(Progress(self._stage, self.done, self._total, self._unit))

    def expect(self, amount: int) -> None:
        """Revise the total: about this much is left."""
        self._total = self.done + amount

    def stop(self) -> None:
        self._stopped = True

    def __reduce__(self) -> tuple[Any, ...]:
        """In another process, it reports to nobody."""
        return ProgressMeter, (None, self._stage, self._total, self._unit)
