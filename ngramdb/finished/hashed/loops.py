"""Choosing between the numpy loops and the compiled ones, which give the same answers."""

import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Protocol, cast

from ngramdb._util.arrays import Array
from ngramdb.finished.hashed.hash_table import Hits

# Importing numba takes about as long as scoring this many tokens without it.
_TOKENS_TO_REPAY_NUMBA = 1_000_000


class Loops(Protocol):
    """The two functions that both `array_loops` and `compiled_loops` define."""

    def read_words(self, data: bytes, table: Array) -> Array: ...

    def extend(
        self, n: int, hits: Hits, words: Array, ends: Array, table: Array, logs: Array
    ) -> Hits: ...


_scored = 0
_loading = threading.Lock()


def loops(tokens: int = 0) -> Loops:
    """Return the module of loops to score `tokens` more tokens with.

    A process starts with numpy's loops, and moves to the compiled ones once it has had enough text
    to repay loading them.
    """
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
