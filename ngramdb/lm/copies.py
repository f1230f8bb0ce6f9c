"""Deciding when a store's model is worth copying into memory.

A copy is made at once if the text to come is known to repay it, and otherwise when the lookups on
disk have cost twice as much. It lasts until the model changes, and a model has one at a time.
"""

import threading
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar, cast
from weakref import WeakSet

Copy = TypeVar("Copy")

_BUDGET = 400 << 20  # bytes for all of a process's copies; the default memory's rest is for text
_LEAST_LOOKUPS = 200_000  # fewer take no time to speak of
_LEAST_BATCH = 200  # a smaller one is no part of a large job


class Kind(NamedTuple):
    """What a kind of copy takes for each n-gram: bytes at its peak, and time as so many lookups."""

    size: int
    lookups: float


COUNTS, HASHED = Kind(75, 0.9), Kind(90, 0.7)


class Copies:
    """The copy in memory of one model, which any thread may ask for."""

    def __init__(self) -> None:
        self.expected = 0  # lookups that are known to be coming
        self._lookups, self._lock = Counter[Hashable](), threading.Lock()
        self._key: Hashable = None
        self._copy: Any = None
        self._bytes = 0

    def get(
        self, kind: Kind, key: Hashable, ngrams: int, lookups: int, make: Callable[[], Copy]
    ) -> Copy | None:
        """Note some lookups, and return the copy of so many n-grams if it exists or now pays."""
        with self._lock:  # other threads wait for the copy, which leaves it their cores
            expected, self.expected = self.expected, max(self.expected - lookups, 0)
            if self._key != (kind, key):
                self._lookups[kind, key] += lookups
                worth = max(self._lookups[kind, key] // 2, expected * (lookups >= _LEAST_BATCH))
                if worth < max(kind.lookups * ngrams, _LEAST_LOOKUPS) or not self._reserve(
                    kind.size * ngrams
                ):
                    return None
                self._key, self._copy, self._lookups = None, None, Counter()
                self._copy, self._key = make(), (kind, key)
            self.expected = 0
            return cast(Copy, self._copy)

    def _reserve(self, size: int) -> bool:
        """Take some bytes of the budget in place of any that this model has, if they are left."""
        with _reserving:
            if size + sum(each._bytes for each in _holders if each is not self) > _BUDGET:
                return False
            self._bytes = size
            _holders.add(self)
            return True


_holders, _reserving = WeakSet[Copies](), threading.Lock()
