"""The two inner loops of scoring, in numpy. `compiled_loops` has their twins."""

import numpy as np

from ngramdb._util.arrays import Array
from ngramdb._util.cells import PADDING, fields_between
from ngramdb.finished.hashed.hash_table import ABSENT, find_slots
from ngramdb.finished.hashed.keys import extended, field_keys
from ngramdb.finished.hashed.loops import Hits, backoffs_of
from ngramdb.finished.hashed.vocabulary import word_ids


def read_words(data: bytes, table: Array) -> Array:
    """The id of each run between ASCII white space, in a buffer that starts with a space.

    The buffer ends with a space and `PADDING`. `table` is `HashedVocabulary.table`.
    """
    characters = np.frombuffer(data, np.uint8)[: -len(PADDING)]
    is_gap = (characters == ord(" ")) | (characters - np.uint8(ord("\t")) < 5)
    return word_ids(table, field_keys(data, *fields_between(is_gap)))


def extend(n: int, hits: Hits, words: Array, ends: Array, table: Array, logs: Array) -> Hits:
    """Go from the (n-1)-grams that were found in a text to the n-grams, and update the scores.

    `words` holds KenLM's ids as they are read in a context. No context reaches past a place that
    `ends` marks. `logs` has a spare element at its end.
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
