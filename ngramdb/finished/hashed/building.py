"""Putting a list of n-grams into hash tables in memory."""

from collections import defaultdict
from itertools import groupby

import numpy as np

from ngramdb._util.arrays import Array, distinct, group_starts, log10s
from ngramdb.finished.hashed.hash_table import ABSENT, buckets, built, find_slots
from ngramdb.finished.hashed.keys import ngram_keys, word_keys
from ngramdb.finished.hashed.tables import HashedTables, bucket_type
from ngramdb.finished.hashed.vocabulary import HashedVocabulary
from ngramdb.finished.listing import FIRST_WORD_ID, NgramListing
from ngramdb.tokens.symbols import RESERVED, STOP_ID

EXACT_FLOATS = "<f8"  # so that a preloaded model gives the same answers as a live one


def hashed_tables(
    listing: NgramListing, floats: str = "<f4", complete: bool = False
) -> HashedTables:
    """Return hash tables of a listing's n-grams, whose values have the numpy type `floats`.

    As KenLM does, it adds the prefixes and suffixes that the listing lacks. Pass `complete` if none
    can be lacking, to save looking for them.
    """
    # A listing id, less 1, serves as the KenLM id.
    words, order = [*RESERVED, *listing.words], listing.order
    unigrams = np.zeros(len(words), bucket_type(1, order, floats))
    gaps: dict[int, list[Array]] = defaultdict(list)
    orders = [unigrams]
    orders += [built(np.empty(0, bucket_type(n, order, floats))) for n in range(2, order + 1)]
    for n, blocks in groupby(listing.entries(), lambda entries: len(entries.ngrams)):
        parts = []
        for ngrams, probs, backoffs in blocks:
            if n == 1:
                unigrams[ngrams[0] - 1] = buckets(unigrams.dtype, probs, backoffs)
            else:
                parts.append(buckets(orders[n - 1].dtype, ngram_keys(ngrams - 1), probs, backoffs))
                gaps[n - 1] += [] if complete else _absent_ends(ngrams, orders)
        if parts:
            orders[n - 1] = built(np.concatenate(parts, dtype=parts[0].dtype))
    counts = [len(words), *(int(np.count_nonzero(table["key"])) for table in orders[1:])]
    tables = HashedTables(HashedVocabulary(word_keys(words), lambda: words), orders, counts)
    for n in range(order - 1, 1, -1):
        if gaps[n]:
            ngrams, _ = distinct(np.hstack(gaps[n]))
            gaps[n - 1] += _absent_ends(ngrams, orders)
            hashed_ids = np.where(ngrams > STOP_ID, ngrams - 1 + FIRST_WORD_ID, ngrams)
            probs = np.minimum(log10s(tables.probabilities(hashed_ids)[0]), 0)
            table = orders[n - 1]
            added = buckets(table.dtype, ngram_keys(ngrams - 1), probs, np.zeros(len(probs)))
            orders[n - 1] = built(np.append(table[table["key"] != 0], added))
    return tables


def _absent_ends(ngrams: Array, orders: list[Array]) -> list[Array]:
    """Return the n-grams' prefixes and suffixes that the table of the order below lacks."""
    absent = []
    if len(ngrams) > 2:
        prefixes = ngrams[:-1]
        for ends in prefixes.take(group_starts(prefixes), axis=1), ngrams[1:]:
            missing = find_slots(orders[len(ends) - 1], ngram_keys(ends - 1)) == ABSENT
            if missing.any():
                absent.append(ends[:, missing])
    return absent
