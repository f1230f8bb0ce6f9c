"""The inner loops of searching a trie, compiled by numba. `array_loops` says what they do.

Each round makes one guess for every search, while fetching the records of later ones. Nothing here
checks an index: the caller has checked each range, and every guess lies within its own.
"""

from typing import cast

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.old_compiling import compiled, eight_bytes, or_else_in_numpy, prefetch
from ngramdb.modelfiles.packed_array_loops import GUESSES, HINT_BITS
from ngramdb.modelfiles.packed_layout import Field

_AHEAD = 16
_U = np.uint64  # with a signed index, numba would test for a negative one


@or_else_in_numpy
def search(data: Array, width: int, ids: int, starts: Array, stops: Array, words: Array) -> Array:
    return cast(Array, _search(data, width, ids, (1 << ids.bit_length()) - 1, starts, stops, words))


@or_else_in_numpy
def read_field(data: Array, width: int, records: Array, field: Field) -> Array:
    return cast(Array, _read_field(data, width, records, field.start, field.mask))


@or_else_in_numpy
def steps_of(steps: Array, hints: Array, records: Array) -> Array:
    return cast(Array, _steps_of(steps, hints, records))


@compiled
def _bits_at(base: int, bit: int) -> int:
    """Return at least 57 bits, from the given one after an address."""
    bits: int = np.int64(eight_bytes(base + _U(bit >> 3))).item() >> (bit & 7)
    return bits


@compiled
def _search(
    data: Array, width: int, ids: int, mask: int, starts: Array, stops: Array, words: Array
) -> Array:
    found, base = np.full(len(words), -1), _U(data.ctypes.data)
    # The searches that are under way, each with its range of records and of the ids in it.
    places, lows, highs, sought, leasts, beyonds, pivots = np.zeros(
        (7, len(words) + _AHEAD), np.int64
    )
    left, guesses = _U(0), 0
    for i in range(len(words)):
        places[left], lows[left], highs[left], sought[left] = i, starts[i], stops[i], words[i]
        beyonds[left] = ids
        left += _U(starts[i] < stops[i])  # a search stays only if this moves on, saving a branch
    while left:
        for i in range(left):
            share = (sought[i] - leasts[i]) / (beyonds[i] - leasts[i]) if guesses < GUESSES else 0.5
            pivots[i] = lows[i] + np.int64(share * (highs[i] - lows[i]))
        kept = _U(0)
        for i in range(left):
            prefetch(base + _U(pivots[i + _U(_AHEAD)] * width >> 3))
            pivot, word = pivots[i], sought[i]
            there = _bits_at(base, pivot * width) & mask
            found[_U(places[i])] = (pivot + 1) * (there == word) - 1
            is_low = there - word >> 63  # all ones or all zeros, to choose without a branch
            low = lows[i] + (pivot + 1 - lows[i] & is_low)
            high = pivot + (highs[i] - pivot & is_low)
            leasts[kept] = leasts[i] + (there + 1 - leasts[i] & is_low)
            beyonds[kept] = there + (beyonds[i] - there & is_low)
            places[kept], lows[kept], highs[kept], sought[kept] = places[i], low, high, word
            kept += _U((there != word) & (low < high))
        left, guesses = kept, guesses + 1
    return found


@compiled
def _read_field(data: Array, width: int, records: Array, start: int, mask: int) -> Array:
    values, base = np.empty(len(records), np.int64), _U(data.ctypes.data)
    for i in range(len(records)):
        values[i] = _bits_at(base, records[i] * width + start) & mask
    return values


@compiled
def _steps_of(steps: Array, hints: Array, records: Array) -> Array:
    found = np.empty(len(records), np.int64)
    for i in range(len(records)):
        hint = _U(records[i] >> HINT_BITS)
        step = hints[hint]
        choices = hints[hint + _U(1)] - step + 1
        while choices > 1:
            half = choices >> 1
            step += half * (steps[_U(step + half)] <= records[i])
            choices -= half
        found[i] = step
    return found
