"""Deciding when a store's model is worth copying into memory.

A copy is made at once if the text to come is known to repay it, and otherwise when the lookups on
disk have cost twice as much. It lasts until the model changes, and a model has one at a time.
"""

import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Copy = TypeVar("Copy")

_BUDGET = 400 << 20  # bytes, which leaves the rest of the default memory for the text
_LEAST_LOOKUPS = 200_000  # fewer take no time to speak of
# For each n-gram: the bytes that making a copy takes at its peak, and the lookups that it costs.
_COUNTS_BYTES, _COUNTS_LOOKUPS = 75, 0.9
_HASHED_BYTES, _HASHED_LOOKUPS = 90, 0.7


class Copies:
    """The copy in memory of one model that has so many `ngrams`, which any thread may ask for."""

    def __init__(self, ngrams: int) -> None:
        self._ngrams, self._lock = ngrams, threading.Lock()
        self._lookups: dict[Hashable, int] = {}
        self.expected = 0  # lookups that are known to be coming
        self._made: tuple[Hashable, Any] = None, None

    def counts(self, key: Hashable, lookups: int, make: Callable[[], Copy]) -> Copy | None:
        """Note some lookups, and return the copy of the counts if it exists or now pays."""
        return self._get(("counts", key), lookups, make, _COUNTS_BYTES, _COUNTS_LOOKUPS)

    def hashed(self, key: Hashable, lookups: int, make: Callable[[], Copy]) -> Copy | None:
        """Do as `counts` does for the model finished into hash tables, which pays sooner."""
        return self._get(("hashed", key), lookups, make, _HASHED_BYTES, _HASHED_LOOKUPS)

    def _get(
        self, key: Hashable, lookups: int, make: Callable[[], Copy], size: int, cost: float
    ) -> Copy | None:
        if self._ngrams * size > _BUDGET:
            return None
        with self._lock:  # other threads wait for the copy, which leaves it their cores
            if self._made[0] != key:
                self._lookups[key] = total = self._lookups.get(key, 0) + lookups
                expected, self.expected = self.expected, max(self.expected - lookups, 0)
                if max(total // 2, expected) < max(cost * self._ngrams, _LEAST_LOOKUPS):
                    return None
                self._made, self._lookups, self.expected = (None, None), {}, 0
                self._made = key, make()
            return cast(Copy, self._made[1])
