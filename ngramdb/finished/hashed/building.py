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
    can be lacking, to save looking for them. Otherwise a back-off of 0 also becomes KenLM's flag:
    it is -0.0 unless the n-gram is another's context.
    """
    # A listing id, less 1, serves as the KenLM id.
    words, order = [*RESERVED, *listing.words], listing.order
    unigrams = np.zeros(len(words), bucket_type(1, order, floats))
    gaps: dict[int, list[Array]] = defaultdict(list)  # n-grams to add, by their order
    waiting: dict[int, list[Array]] = defaultdict(list)  # those of them that are contexts
    orders = [unigrams]
    orders += [built(np.empty(0, bucket_type(n, order, floats))) for n in range(2, order + 1)]

    def link(ngrams: Array) -> None:
        """Flag the n-grams' contexts, and note the ends that the order below lacks."""
        n, prefixes, suffixes = len(ngrams) - 1, ngrams[:-1], ngrams[1:]
        absent = _flag_as_contexts(prefixes.take(group_starts(prefixes), axis=1), orders[n - 1])
        if n > 1:
            missing = find_slots(orders[n - 1], ngram_keys(suffixes - 1)) == ABSENT
            gaps[n] += [ends for ends in (absent, suffixes[:, missing]) if ends.size]
            waiting[n] += [absent] if absent.size else []

    for n, blocks in groupby(listing.entries(), lambda entries: len(entries.ngrams)):
        parts = []
        for ngrams, probs, backoffs in blocks:
            backoffs = np.where(backoffs == 0, 0.0 if complete else -0.0, backoffs)
            if n == 1:
                unigrams[ngrams[0] - 1] = buckets(unigrams.dtype, probs, backoffs)
            else:
                parts.append(buckets(orders[n - 1].dtype, ngram_keys(ngrams - 1), probs, backoffs))
                if not complete:
                    link(ngrams)
        if parts:
            entries, parts = np.concatenate(parts, dtype=parts[0].dtype), []
            orders[n - 1] = built(entries)
    counts = [len(words), *(int(np.count_nonzero(table["key"])) for table in orders[1:])]
    tables = HashedTables(HashedVocabulary(word_keys(words), lambda: words), orders, counts)
    for n in range(order - 1, 1, -1):
        if gaps[n]:
            ngrams, _ = distinct(np.hstack(gaps[n]))
            link(ngrams)
            hashed_ids = np.where(ngrams > STOP_ID, ngrams - 1 + FIRST_WORD_ID, ngrams)
            probs = np.minimum(log10s(tables.probabilities(hashed_ids)[0]), 0)
            table = orders[n - 1]
            added = buckets(table.dtype, ngram_keys(ngrams - 1), probs, -np.zeros(len(probs)))
            orders[n - 1] = built(np.append(table[table["key"] != 0], added))
            for contexts in waiting[n]:
                _flag_as_contexts(contexts, orders[n - 1])
    return tables


def _flag_as_contexts(ngrams: Array, table: Array) -> Array:
    """Turn the n-grams' back-offs of -0.0 into 0.0, and return the n-grams that a table lacks."""
    slots = ngrams[0] - 1 if len(ngrams) == 1 else find_slots(table, ngram_keys(ngrams - 1))
    table["backoff"][slots[slots != ABSENT]] += 0.0
    return ngrams[:, slots == ABSENT]
