"""Reading the numbers of an ARPA file straight from its bytes."""

import math
import re

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import eight_bytes_at, first_bytes

_NUMBER = re.compile(rb"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-inf(inity)?", re.IGNORECASE)
_ZEROS = np.uint64(0x3030303030303030)  # eight ASCII digits


def decimals(data: bytes, starts: Array, lengths: Array) -> Array:
    """Return the value of each field of a buffer, or NaN where a field is no number.

    The buffer must end in `PADDING`. Nearly all numbers have one digit before the point, and those
    are read eight digits at a time.
    """
    characters, cells = np.frombuffer(data, np.uint8), eight_bytes_at(data)
    negative = characters.take(starts) == ord("-")
    first = starts + negative
    units, places = characters.take(first) - np.uint8(ord("0")), lengths - negative - 2
    has_point = (characters.take(first + 1) == ord(".")) & (places <= 16)
    fractions, all_digits = _eight_digits(cells[first + 2], places)
    usual = (units <= 9) & (has_point | (places == -1)) & all_digits
    values: Array = units + fractions * 1e-8
    longer = np.flatnonzero(places > 8)
    fractions, all_digits = _eight_digits(cells[first.take(longer) + 10], places.take(longer) - 8)
    values[longer] += fractions * 1e-16
    usual[longer] &= all_digits
    np.negative(values, out=values, where=negative)
    others = np.flatnonzero(~usual)
    spans = zip(starts.take(others).tolist(), lengths.take(others).tolist(), strict=True)
    texts = (data[start : start + length] for start, length in spans)
    values[others] = [float(text) if _NUMBER.fullmatch(text) else math.nan for text in texts]
    return values


def _eight_digits(cells: Array, lengths: Array) -> tuple[Array, Array]:
    """Read the first `lengths` bytes of each cell as digits, padded with zeros to eight.

    Returns the numbers, and whether those bytes were all digits.
    """
    digits = (cells ^ _ZEROS) & first_bytes(lengths)
    valid = (digits | digits + np.uint64(0x7676767676767676)) & np.uint64(0x8080808080808080) == 0
    # Neighbours are joined in pairs, then in fours, then in eights.
    digits = digits * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    digits = digits * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    digits = digits * np.uint64(10000 << 32 | 1) >> np.uint64(32)
    return digits.view(np.int64), valid
