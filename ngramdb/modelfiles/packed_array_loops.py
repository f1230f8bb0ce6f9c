"""The inner loops of searching a trie, in numpy. `compiled_loops` has the same for numba."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.modelfiles.packed_layout import Field

HINT_BITS = 5
GUESSES = 8  # after so many, a search halves its range instead, so no file can make it slow


def search(data: Array, width: int, ids: int, starts: Array, stops: Array, words: Array) -> Array:
    """Return the record that has each word, from a start up to a stop, or -1.

    The words are below `ids`, and evenly spread, as they go by hash. So each round guesses by
    interpolation.
    """
    found, places = np.full(len(words), -1), np.flatnonzero(starts < stops)
    starts, stops, words = (each.take(places) for each in (starts, stops, words))
    least, beyond = np.zeros(len(places), np.int64), np.full(len(places), ids)
    guesses = 0
    while len(places):
        shares = (words - least) / (beyond - least) if guesses < GUESSES else 0.5
        pivots = starts + (shares * (stops - starts)).astype(np.int64)
        there = read_field(data, width, pivots, Field(0, ids.bit_length()))
        is_low, is_found = there < words, there == words
        found[places[is_found]] = pivots[is_found]
        starts, least = np.where(is_low, pivots + 1, starts), np.where(is_low, there + 1, least)
        stops, beyond = np.where(is_low, stops, pivots), np.where(is_low, beyond, there)
        left = np.flatnonzero(~is_found & (starts < stops))
        places, starts, stops, words, least, beyond = (
            each.take(left) for each in (places, starts, stops, words, least, beyond)
        )
        guesses += 1
    return found


def steps_of(steps: Array, hints: Array, records: Array) -> Array:
    """Return the place of the last of the sorted `steps` that is at most each record.

    `hints` has the answer for every multiple of 2 ** HINT_BITS, which numpy has no use for.
    """
    return steps.searchsorted(records, "right") - 1


def read_field(data: Array, width: int, records: Array, field: Field) -> Array:
    """Return one field of some records of `width` bits, from an array of bytes."""
    cells: Array = np.ndarray(len(data) - 7, "<i8", data, strides=(1,))
    starts = records * width + field.start
    return np.asarray(cells[starts >> 3] >> (starts & 7) & field.mask)
