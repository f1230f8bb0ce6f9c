"""Choosing between the numpy loops and the compiled ones, which give the same answers."""

import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

# Importing numba takes about as long as scoring this many tokens without it.
_TOKENS_TO_REPAY_NUMBA = 1_000_000


_scored = 0
_loading = threading.Lock()


def loops(package: str, tokens: int = 0) -> Any:
    """Return the loops of `hashed` or `packed` that should score `tokens` more tokens.

    A process starts with numpy's loops, and moves to the compiled ones once it has had enough text
    to repay loading them.
    """
    global _scored
    _scored += tokens
    with _loading:
        return _load(package, compiled=_scored >= _TOKENS_TO_REPAY_NUMBA)


@cache
def _load(package: str, compiled: bool) -> Any:
    if compiled and sys.byteorder == "little":
        # numba may be missing, have a bad setting, or have nowhere to keep what it compiles.
        with suppress(Exception):
            return import_module(f"ngramdb.modelfiles.{package}_compiled_loops")
    return import_module(f"ngramdb.modelfiles.{package}_array_loops")
