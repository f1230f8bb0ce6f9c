"""Choosing between the numpy loops and the compiled ones, which give the same answers."""

import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from ngramdb._util.arrays import Array

Hits = tuple[Array, Array, Array]  # the places where n-grams end, their keys and their back-offs

_TOKENS_TO_REPAY_NUMBA = 1_000_000  # importing it takes about as long as scoring so many without


class Loops(Protocol):
    """A module with both loops."""

    def read_words(self, data: bytes, table: Array) -> Array: ...

    def extend(
        self, n: int, hits: Hits, words: Array, ends: Array, table: Array, logs: Array
    ) -> Hits: ...


_scored = 0
_loading = threading.Lock()


def loops(tokens: int = 0) -> Loops:
    """The loops with which this process should score so many more tokens."""
    global _scored
    _scored += tokens
    with _loading:
        return _load(compiled=_scored >= _TOKENS_TO_REPAY_NUMBA)


@cache
def _load(compiled: bool) -> Loops:
    if compiled and sys.byteorder == "little":
        # numba raises RuntimeError if it has nowhere to keep what it compiles.
        with suppress(ImportError, RuntimeError):
            return cast(Loops, import_module("ngramdb.finished.hashed.compiled_loops"))
    return cast(Loops, import_module("ngramdb.finished.hashed.array_loops"))


def backoffs_of(table: Array) -> Array:
    """The highest order has none, and nothing reads what stands in for them."""
    return table["backoff" if "backoff" in (table.dtype.names or ()) else "prob"]
