"""Checks on the values that come out of a store's file, and the error for those that fail.

A value is checked where it is read, and the code above trusts it. Any other exception is a bug, and
is never reported as damage. Arrays are checked in `bulk.py`, and kept text in `text/chunks.py`.
"""

import json
import zlib
from collections.abc import Iterable
from contextlib import suppress
from types import UnionType
from typing import Any

from ngramdb.errors import DamageError, StoreError

# What a column may hold: a type, or the range of an integer.
Allowed = type | UnionType | range

COUNT = range(1 << 62)  # two of them can be added in an int64
ID = range(1, 1 << 31)  # of a token, a model or a text


def damaged(what: str) -> DamageError:
    """Return the error for something in a store that no release would have written."""
    return DamageError(f"the store is damaged: {what}; run check, and restore it from a backup")


def not_a_store(path: str) -> StoreError:
    """Return the error for a file that is not an ngramdb store."""
    return StoreError(
        f"{path} is not an ngramdb store; the store's path comes before any text's or model file's"
    )


def checked_rows(rows: Iterable[Any], what: str, *columns: Allowed) -> list[Any]:
    """Fetch and return all the rows, or raise DamageError at a value that its column doesn't allow.

    `what` names the rows in the message, as in "the totals of a model".
    """
    try:
        fetched = list(rows)
    finally:
        if hasattr(rows, "close"):  # a half-read cursor holds its lock as long as the error is kept
            rows.close()
    for values, allowed in zip(zip(*fetched, strict=True), columns, strict=bool(fetched)):
        if isinstance(allowed, range):
            wrong = [v for v in values if not (isinstance(v, int) and v in allowed)]
        else:
            wrong = [v for v in values if not isinstance(v, allowed)]
        if wrong:
            raise damaged(f"the value {wrong[0]!r:.40} makes no sense in {what}")
    return fetched


def checked_row(rows: Iterable[Any], what: str, *columns: Allowed) -> Any:
    """Return the only row of a query, checked as by `checked_rows`, or raise DamageError."""
    found = checked_rows(rows, what, *columns)
    if len(found) != 1:
        raise damaged(f"there are {len(found)} rows for {what}, and there should be one")
    return found[0]


def checksum(*values: object) -> int:
    """Return a CRC of a row's values, for the few rows that the kept text can't confirm."""
    return zlib.crc32(json.dumps(values).encode())


def checked_object(text: str, what: str) -> dict[str, Any]:
    """Parse a JSON object that was read from a store, or raise DamageError if it is none."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    raise damaged(f"the value {text!r:.40} makes no sense in {what}")
