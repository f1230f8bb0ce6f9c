"""The two inner loops of scoring, in numpy. `compiled_loops` has the same two for numba."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb.modelfiles.hashing import (
    ABSENT,
    Hits,
    backoffs_of,
    extended,
    field_keys,
    find_slots,
    word_ids,
)
from ngramdb.text.byte_arrays import PADDING, fields_between


def read_words(data: bytes, table: Array) -> Array:
    """Return the id of each word in some UTF-8 text, where ASCII white space separates words.

    The text must start with a space, and end with a space and `PADDING`. `table` is
    `HashedVocabulary.table`.
    """
    characters = np.frombuffer(data, np.uint8)[: -len(PADDING)]
    is_gap = (characters == ord(" ")) | (characters - np.uint8(ord("\t")) < 5)
    return word_ids(table, field_keys(data, *fields_between(is_gap)))


def extend(n: int, hits: Hits, words: Array, ends: Array, table: Array, logs: Array) -> Hits:
    """Look up the n-grams of a text that extend the (n-1)-grams in `hits`, and return those found.

    The tokens' scores in `logs`, which has a spare element at its end, are updated in place.
    `words` holds KenLM's ids as they are read in a context. No context reaches past a place that
    `ends` marks.
    """
    places, keys, backoffs = hits
    is_context = ~ends.take(places)
    logs[places + 1] += backoffs * is_context
    # An n-gram can be listed only if both its prefix and its suffix are.
    possible = np.flatnonzero((places[:-1] + 1 == places[1:]) & is_context[:-1]) + 1
    places = places.take(possible)
    keys = extended(keys.take(possible), words.take(places - (n - 1)))
    slots = find_slots(table, keys)
    found = np.flatnonzero(slots != ABSENT)
    places, slots = places.take(found), slots.take(found)
    logs[places] = -np.abs(table["prob"][slots])
    return places, keys.take(found), backoffs_of(table)[slots].astype(np.float64)
